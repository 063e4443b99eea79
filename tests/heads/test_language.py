"""`head=likelihood` and `head=generate`, against plain passes of the stock model."""

import json
import re
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import clue_ft
from clue_ft.config.catalog import load_task
from clue_ft.data.examples import ChoiceExample, SpanExample, TextExample
from clue_ft.heads.likelihood import LikelihoodHead
from clue_ft.heads.prompting import written_answer
from tests.checkpoints import DECODERS, edit_config
from tests.corpus import HANZI, lines, write
from tests.helpers import TASKS, assemble, members

QUESTIONS = [
    ChoiceExample(0, HANZI, "他是", ("我", "他们的<end>", "一个人")),
    ChoiceExample(1, "是", "你有", ("有", "不是这个")),
    ChoiceExample(2, HANZI[:9], "我", ("大", "中国", "的", "上")),
]
PAIRS = "".join(f"\n{HANZI[row : row + 4]},{'我他'[row % 2]}" for row in range(20))


class Unchanged(clue_ft.Method):
    def transform(self, examples, random):
        return examples


class Forgetting(clue_ft.Method):
    def transform(self, examples, random):
        return [replace(example, answers=()) for example in examples]


@pytest.fixture
def predictor(data_dir, checkpoint):
    def call(family, *words, task="c3", head="likelihood"):
        return assemble(
            f"task={task}", f"head={head}", f"data.dir={data_dir}", f"model.path={checkpoint(family)}", *words
        )[0]

    return call


def stock(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, split_special_tokens=True)
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), tokenizer


@torch.no_grad()
def plain_score(model, ids, scored, scoring):
    logs = model(torch.tensor([ids])).logits[0].log_softmax(-1)[range(len(ids) - 1), ids[1:]]
    return float({"sum": logs[-scored:].sum(), "mean": logs[-scored:].mean(), "whole": logs.sum() / len(ids)}[scoring])


@pytest.mark.parametrize(
    ("family", "scoring", "shots", "calibrate"),
    [
        *((family, "sum", 2, False) for family in DECODERS),
        ("llama", "whole", 0, False),
        ("qwen3", "whole", 2, False),
        ("qwen2", "mean", 0, True),
    ],
)
def test_scores_are_those_of_a_pass_for_each_option(predictor, checkpoint, family, scoring, shots, calibrate):
    settings = [f"head.scoring={scoring}", f"head.shots={shots}", f"head.calibrate={calibrate}"]
    ours, (model, tokenizer) = predictor(family, *settings), stock(checkpoint(family))
    shown = ours.head.observe([q._replace(passage="这个", label=0) for q in QUESTIONS], seed=0)
    lead = "".join(f"{e.passage}\n问：{e.question}\n答：{e.options[0]}\n\n" for e in shown)

    def expected(passage, question, option):
        context = f"{lead}{passage}\n问：{question}\n答："
        ids = tokenizer(context + option).input_ids
        return plain_score(model, ids, len(ids) - len(tokenizer(context).input_ids), scoring)

    assert ours.model.backbone.unpadded == (family != "bloom")
    for max_tokens, order in ((2048, 1), (1, -1)):
        ours.budget.max_tokens = max_tokens
        for e, row in zip(QUESTIONS, ours(QUESTIONS[::order], "dev").logits[::order], strict=True):
            wanted = [expected(e.passage, e.question, o) - (expected("", "", o) if calibrate else 0) for o in e.options]
            np.testing.assert_allclose(row[np.isfinite(row)], wanted, atol=2e-4)


def test_a_context_and_the_demonstrations_are_encoded_once(predictor):
    ours, seen = predictor("qwen2", "head.shots=3", "train.max_tokens=1"), []
    ours.head.observe([question._replace(label=0) for question in QUESTIONS], seed=0)
    features, module = ours.head.encode(QUESTIONS), ours.model.module
    module.model.layers[0].mlp.register_forward_hook(lambda _, given, __: seen.append(given[0].shape[1]))
    ours.outputs(features, "dev")
    assert sorted(seen) == sorted([len(ours.head.prompter.shared), *(feature.tokens for feature in features)])
    assert len(ours.head.prompter.shared) > 100


def test_the_seam_loses_no_text_and_a_cut_spares_the_option(predictor):
    head = predictor("gpt2", "data.max_length=12").head
    decode = head.tokenizer.hf_tokenizer.decode
    for context, options in [("is en", ["tail", "d"]), ("is ", ["entail"]), ("", ["我"]), ("a\n", ["\n是"])]:
        tree = head.prompter.tree(context, options)
        assert [decode(tree.trunk + branch, skip_special_tokens=True) for branch in tree.branches] == [
            context + o for o in options
        ]
    tree = head.prompter.tree(HANZI, ["我", HANZI[:20]])
    assert (tree.is_cut, decode(tree.branches[1]).endswith(HANZI[:20]), len(tree.trunk)) == (True, True, 1)


def test_a_chat_is_the_tokenizers_own_and_data_stays_text(predictor, checkpoint):
    head, tokenizer = (
        predictor("gpt2", "head.chat=true", "head.shots=1", task="tnews").head,
        stock(checkpoint("gpt2"))[1],
    )
    head.observe([TextExample(0, "我们", label="101")], seed=0)
    turns = [head.context(TextExample(0, "我们")), "文化", "他"]
    messages = [
        {"role": role, "content": text} for role, text in zip(["user", "assistant", "user"], turns, strict=True)
    ]
    tree, text = head.prompter.tree("他", ["体育"]), tokenizer.apply_chat_template(messages, tokenize=False)
    assert (
        head.prompter.shared + tree.trunk + tree.branches[0]
        == tokenizer(text + "体育", split_special_tokens=False).input_ids
    )
    assert head.prompter.tree("<end>", ["是"]).trunk.count(1) == tree.trunk.count(1)


@pytest.mark.parametrize("family", ["qwen2", "gpt2"])
def test_generation_is_greedy_and_alike_in_any_batch(predictor, checkpoint, family):
    ours, (model, tokenizer) = (
        predictor(family, "head.max_new_tokens=6", task="cmrc", head="generate"),
        stock(checkpoint(family)),
    )
    examples, expected = [SpanExample(row, "他是", HANZI[: 5 + 9 * row]) for row in range(4)], []
    for example in examples:
        ids, written = tokenizer(ours.head.context(example)).input_ids, []
        while len(written) < 6 and 1 not in written:
            written.append(int(model(torch.tensor([ids + written])).logits[0, -1].argmax()))
        expected.append(written_answer(tokenizer.decode(written, skip_special_tokens=True)))
    assert ours(examples, "dev").candidates[:, 0].tolist() == expected
    assert any(expected)


@pytest.mark.parametrize(("most", "expected"), [(20, "是龘"), (4, "是")])
def test_generation_stops_after_the_first_line_with_text_and_keeps_whole_characters(predictor, most, expected):
    ours, passes = predictor("gpt2", f"head.max_new_tokens={most}", task="cmrc", head="generate"), []
    answer, rest = ours.head.tokenizer.ids(["\n是龘\n", "问：我们"])  # 龘 is three tokens, none of which is text alone

    def dictate(_module, _given, logits):
        passes.append((answer + rest)[len(passes)])
        return logits.index_fill(-1, torch.tensor(passes[-1:]), 1e4)

    ours.model.module.lm_head.register_forward_hook(dictate)
    assert ours([SpanExample(0, "他是", "我们")], "dev").candidates.tolist() == [[expected]]
    assert passes == answer[:most]


@pytest.mark.parametrize("head", ["generate", "likelihood"])
def test_drcd_is_read_and_answered_in_traditional_characters(predictor, head):
    """Its recipe for encoders converts the text, and a model would then write answers that match no gold one."""
    ours = predictor("gpt2", task="drcd", head=head).head
    (feature,) = ours.encode([SpanExample(0, "誰", "德國學者", ("德國",))])
    context, answer = (ours.tokenizer.hf_tokenizer.decode(ids) for ids in feature.right)
    assert ("德國學者" in context, answer) == (True, "德國<end>")


def test_the_loss_is_on_the_answers_tokens_alone(predictor, checkpoint):
    ours, (model, tokenizer) = predictor("qwen2"), stock(checkpoint("qwen2"))
    head, examples, expected = ours.head, [question._replace(label=1) for question in QUESTIONS], 0
    for example in examples:
        context, ids = (tokenizer(head.context(example) + end).input_ids for end in ("", example.options[1]))
        expected -= plain_score(model, ids, len(ids) - len(context), "mean")
    batch = head.collate(head.resample(head.encode(examples), None))
    assert head.loss(head.logits(ours.model.module, batch), batch).item() == pytest.approx(expected, abs=1e-4)


def test_every_classification_task_has_a_template_and_words(predictor):
    backbone = predictor("qwen2").model.backbone
    for task in (task for task in map(load_task, TASKS) if task.answer == "label"):
        head = LikelihoodHead(**task.heads["likelihood"]).attach(backbone, 64, task.labels)
        pair, keep = "他" if "pair" in task.fields or task.reader == "keywords" else None, ((0, 3), (3, 6))
        assert head.supports(TextExample(0, "_我_[他]", pair, keep))
        assert not any(word.isascii() for word in head.continuations if len(task.labels) < 60)


def test_prompted_and_trained_runs_share_a_table_and_a_zip(cli, tiny, train, checkpoint):
    decoder = [*tiny, f"model.path={checkpoint('qwen2')}", "head=likelihood", "data.max_length=90"]
    assert cli("task=wsc,chid,cmrc", *decoder, "train.epochs=0", "head.shots=0,1").status == 0
    train("wsc")
    assert set(clue_ft.report().model) >= {"bert", "qwen2, zero-shot", "qwen2, 1-shot", "majority baseline"}
    assert cli("submit", "outputs", "--unofficial", "--select", "ensemble").status == 0
    assert len(members()) == 3


@pytest.mark.parametrize(
    ("head", "rows", "inputs"),
    [
        (
            "likelihood",
            [{"text": cue * 2 + t, "label": cue + "们"} for t in HANZI[:12] for cue in "我他"],
            ["我我生", "他他生"],
        ),
        (
            "generate",
            [{"question": t, "context": c + "们", "answer": c + "们"} for t in HANZI[:12] for c in "我他"],
            [{"question": "生", "context": c + "们"} for c in "我他"],
        ),
    ],
)
def test_own_data_is_learnt_and_the_export_gives_its_answers(finetune, checkpoint, head, rows, inputs):
    own = (
        {"head__template": "{text}是"}
        if head == "likelihood"
        else {"head__template": "{question}{context}是", "head__max_new_tokens": 8}
    )
    learn = {"train__epochs": 25, "train__lr": 1e-2, "data__limit_dev": 0, "head__shots": 1}
    run = finetune("custom", checkpoint("llama"), train_data=rows, head=head, **own, **learn)
    assert clue_ft.load(run.path).predict(inputs) == ["我们", "他们"]
    script = runpy.run_path(f"{run.export('model', demonstrations=True)}/predict.py")
    assert [output["label"] for output in script["predict"](script["Model"](), inputs)] == ["我们", "他们"]
    assert "clue_ft" not in Path("model/predict.py").read_text(encoding="utf-8")


@pytest.mark.parametrize(("family", "head"), [("qwen2", "likelihood"), ("bert", "prompt")])
def test_label_words_in_another_order_than_the_labels_are_refused_unless_named(
    cli, tiny, checkpoint, pretrained, family, head
):
    own = ["task=custom", f"data.train_file={write(Path('own.csv'), 'text,label' + PAIRS)}", f"head={head}"]
    own += [
        *tiny,
        f"model.path={pretrained if head == 'prompt' else checkpoint(family)}",
        "train.epochs=0",
        "head.template={text}是" + "{mask}" * (head == "prompt"),
    ]
    for words, status, message in [
        ("他,我", 0, "Label words: 他 → 他, 我 → 我"),
        ("我,他", 1, "another label's name (他 → 我, 我 → 他)"),
        ("我=他,他=我", 0, "Label words: 他 → 我, 我 → 他"),
        ("我=是,不", 1, "names some labels, but not 他"),
    ]:
        finished = cli(*own, f"head.words=[{words}]")
        assert (finished.status, message in finished.err) == (status, True), finished.err


def test_a_run_warns_of_a_random_head_and_of_examples_that_the_demonstrations_crowd_out(train, checkpoint, tmp_path):
    def warnings(model, *words):
        return " ".join(train("tnews", f"model.path={model}", "train.epochs=0", *words).result()["warnings"])

    assert "random. Only head=likelihood" in warnings(checkpoint("qwen2"))
    assert "random" not in warnings(train("tnews", f"model.path={checkpoint('qwen2')}").model)
    prompted = ["head=likelihood", "data.max_length=1024", "head.template={text}" + "龘" * 130]  # 390 tokens of 1,024
    assert "loses" not in warnings(checkpoint("gpt2"), *prompted, "head.shots=1")
    assert re.search(r"100.0% of dev .* lower head.shots", warnings(checkpoint("gpt2"), *prompted, "head.shots=2"))


def test_demonstrations_stay_out_of_the_model_and_are_needed_to_predict(train, cli, refusal, checkpoint, data_dir):
    run = train("tnews", f"model.path={checkpoint('qwen2')}", "head=likelihood", "head.shots=2", "train.epochs=0")
    predict = ["predict", run.path, "--input", data_dir / "tnews_public/dev.json"]
    file, expected = run.path / "demonstrations.json", cli(*predict).out
    shown = json.loads(file.read_bytes())

    def holds_text(folder):
        return any(shown[0][0][:6] in str(json.loads(file.read_bytes())) for file in folder.glob("*config.json"))

    assert expected == run.dev_predictions.read_text(encoding="utf-8") and not holds_text(run.model)
    file.unlink()
    assert "demonstrations.json is missing" in refusal(*predict)
    edit_config(run.model, clue_ft_shots=None, clue_ft_demonstrations=shown)  # as earlier releases saved them
    assert cli(*predict).out == expected and holds_text(run.model)
    assert not holds_text(train("tnews", f"model.path={run.path}", "train.epochs=0").model)


def test_generation_learns_answers_that_are_not_in_the_context(finetune, checkpoint, refusal, tiny):
    rows = [{"context": HANZI[row : row + 5], "question": "是", "answer": "龘"} for row in range(20)]
    file = write(Path("own.jsonl"), lines(rows))
    assert "head=generate for a decoder" in refusal("task=custom", f"data.train_file={file}", *tiny)
    setup = {"head": "likelihood", "head__max_new_tokens": 4, "data__train_file": file}
    recipe = {"train__epochs": 30, "train__lr": 2e-2, "train__eval_every": 999, "methods": {"same": Unchanged()}}
    run = finetune("custom", checkpoint("qwen2"), **setup, **recipe)
    assert run.predict([{"context": "我们", "question": "是"}]) == ["龘"]
    with pytest.raises(clue_ft.UserError, match="has lost its gold answer"):
        finetune("custom", checkpoint("qwen2"), **setup, methods={"m": Forgetting()})


@pytest.mark.parametrize(
    ("family", "words", "message"),
    [
        ("bert", "task=tnews head=likelihood", "needs a decoder"),
        ("qwen2", "task=tnews head=prompt", "Use head=likelihood"),
        ("qwen2", "task=afqmc head=likelihood head.template={text},是", "lacks {pair}"),
        ("qwen2", "task=tnews head=likelihood head.template={text}{mask}", "cannot fill {mask}"),
        ("qwen2", "task=drcd head=generate data.to_simplified=true", "Set data.to_simplified=false"),
        ("qwen2", "task=tnews head=generate head.max_new_tokens=5", "Use head=likelihood"),
        ("qwen2", "task=tnews head=likelihood head.max_new_tokens=5", "key of another head"),
        ("qwen2", "task=stsb head=likelihood", "cannot do stsb"),
        ("qwen2", "task=tnews head=likelihood head.shots=999", "examples to draw from"),
        ("gpt2", "task=tnews head=likelihood head.shots=20 head.template={text}" + HANZI * 2, "Lower head.shots"),
        ("qwen2", "task=tnews head=likelihood train.class_weights=balanced", "cannot apply"),
        ("qwen2", "task=tnews train.shard=true train.ema=0.9", "train.ema cannot work with train.shard"),
    ],
)
def test_what_cannot_work_is_refused_with_the_way_out(refusal, tiny, checkpoint, family, words, message):
    assert message in refusal(*tiny, f"model.path={checkpoint(family)}", *words.split())


@pytest.mark.slow
@pytest.mark.parametrize("task", ["afqmc", "ocnli", "tnews", "c3"])
def test_smollm2_gives_the_reference_scores(shared, task):
    folder = next(Path.home().glob(".cache/huggingface/hub/*SmolLM2-135M-Instruct/snapshots/*"), None)
    if folder is None:
        pytest.skip("needs SmolLM2-135M-Instruct in the hub's cache")
    rows = json.loads((shared / "cases/decoder_oracle.json").read_text(encoding="utf-8"))["tasks"][task]["rows"]
    examples = [ChoiceExample(0, row["context"], "", tuple(row["continuations"])) for row in rows]
    ours = assemble("task=c3", "head=likelihood", f"data.dir={shared / 'data'}", f"model.path={folder}")[0]
    ours.head.template = "{passage}"
    for ours.head.scoring, key, sign in (("sum", "loglikelihood", 1), ("whole", "whole_mean_nll", -1)):
        for found, row in zip(ours(examples, "dev").logits, rows, strict=True):
            np.testing.assert_allclose(sign * found[np.isfinite(found)], row[key], atol=1e-3 if sign > 0 else 1e-4)
