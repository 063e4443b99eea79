"""An export's answers are compared with `Run.predict`'s here too, on other texts than its own check reads."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import onnxruntime
import pytest
import transformers

import clue_ft
from clue_ft.data.examples import TextExample
from clue_ft.export.bundle import predict_script
from clue_ft.export.check import Checker, Verdict
from clue_ft.export.kinds import SCRIPTS
from clue_ft.results.stored_answers import Answers
from tests.corpus import HANZI, write
from tests.helpers import answer_type
from tests.trees import snapshot

TEXTS = ["我们", "他有iPhone12和É个 大 [SEP] 한", HANZI * 3]
LABELS = ["```", "<b>好", "差"]
OWN = {
    "classification": lambda row: {"text": HANZI[row:], "label": LABELS[row % 3]},
    "pairs": lambda row: {"sentence1": HANZI[row:], "sentence2": HANZI[:row] + "我", "label": row % 2},
    "regression": lambda row: {"text": HANZI[row:], "score": 1000 + 50 * row},
    "multilabel": lambda row: {"text": HANZI[row:], "labels": LABELS[: row % 4]},
    "tagging": lambda row: {
        "text": f"{HANZI[row]}有iphone{row}",
        "label": [[2, 8, "PRO"], [8, 8 + len(str(row)), "N"]],
    },
    "span": lambda row: {"question": HANZI[row], "context": HANZI[row:], "answers": [HANZI[-3:]] * (row % 2)},
    "choice": lambda row: {"question": HANZI[row:], "A": "我", "B": "他们", "answer": "AB"[row % 2]},
}
INPUTS = {
    "pairs": [[text, other] for text in TEXTS for other in TEXTS],
    "span": [{"question": "我", "context": text} for text in TEXTS],
    "choice": [{"question": text, "options": ["他", "我们", "的"]} for text in TEXTS],
}


@pytest.fixture
def own(finetune):
    return lambda kind, *model, **more: finetune("custom", *model, train_data=map(OWN[kind], range(30)), **more)


def assert_same_answers(run, folder, kind):
    inputs, script = INPUTS.get(kind, TEXTS), runpy.run_path(f"{folder}/predict.py")
    answers = [output["label"] for output in script["predict"](script["Model"](), inputs)]
    expected = json.loads(json.dumps(run.predict(inputs)))
    assert answers == (pytest.approx(expected, abs=0.01) if kind == "regression" else expected)


@pytest.mark.parametrize("kind", OWN)
def test_the_script_and_the_cards_code_give_the_runs_answers(own, kind, capsys):
    run = own(kind, train__lora=2 * (kind == "pairs"))
    run.export("model")
    assert_same_answers(run, "model", kind)
    card = huggingface_hub.ModelCard.load("model/README.md")
    assert card.data.eval_results[0].metric_value == round(run.score, 2)
    assert not re.search(r"/tmp|<b>好\W*$", card.content)
    code = re.findall(r"```python\n(.*?)```", card.text, re.DOTALL)
    assert len(code) == (kind not in ("span", "choice")) == ("No stock pipeline" not in capsys.readouterr().out)
    for block in code:
        exec(block.replace("path/to/this/folder", "model"))


def test_the_stock_pipeline_has_the_users_units_and_splits_as_training_did(own):
    run = own("regression")
    found = transformers.pipeline("text-classification", str(run.export("number")))(TEXTS, truncation=True)
    assert [one["score"] for one in found] == pytest.approx(run.predict(TEXTS), abs=0.01)
    run = own("tagging", train__epochs=15, train__lr=1e-2, train__eval_every=1000)
    text, tagger = "他有iphone12", transformers.pipeline("token-classification", str(run.export("tags")))
    found = [(one["start"], one["end"], one["entity_group"]) for one in tagger(text, aggregation_strategy="simple")]
    assert found == [mention[:3] for mention in run.predict([text])[0]] == [(2, 8, "PRO"), (8, 10, "N")]


def test_onnx_takes_any_batch_and_needs_neither_torch_nor_clue_ft(own):
    run = own("classification", head__pooling="mean")
    with pytest.raises(clue_ft.UserError, match="Use --format onnx"):
        run.export("model")
    run.export("model", "onnx")
    batch = transformers.AutoTokenizer.from_pretrained("model")(
        TEXTS, padding=True, truncation=True, return_tensors="np"
    )
    logits = onnxruntime.InferenceSession("model/model.onnx").run(None, dict(batch))[0]
    expected = [list(row["probabilities"].values()) for row in run.predict(TEXTS, probabilities=True)]
    np.testing.assert_allclose(np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True), expected, atol=1e-4)
    assert str(Path(transformers.__file__).parent).encode() not in Path("model/model.onnx").read_bytes()
    without = "import runpy, sys; sys.modules.update(dict.fromkeys(['clue_ft', 'torch', 'transformers']))"
    program = [sys.executable, "-c", f"{without}; runpy.run_path('model/predict.py', run_name='__main__')"]
    lines = subprocess.check_output(program, input="\r\n".join(TEXTS).encode()).splitlines()
    assert [json.loads(line)["label"] for line in lines] == run.predict(TEXTS)


IDEAS = """
import clue_ft, dataclasses, torch
from torch import nn

class Same(clue_ft.ClassificationHead):
    pass

@dataclasses.dataclass
class OtherLoss(clue_ft.TaggingHead):
    lexicon: str = "/home/alice/words"

    def loss(self, logits, batch):
        return 2 * super().loss(logits, batch)

class LayerMix(clue_ft.ClassificationHead):
    def build(self, backbone):
        mix = nn.Linear(backbone.config.num_hidden_layers + 1, 1)
        output = nn.Linear(backbone.config.hidden_size, len(self.labels))
        return nn.ModuleDict({"encoder": backbone.load(), "mix": mix, "output": output})

    def logits(self, model, batch):
        layers = model.encoder(**batch["inputs"], output_hidden_states=True).hidden_states
        mixed = model.mix(torch.stack(layers, dim=-1))[..., 0]
        return model.output((mixed * batch["token_mask"][..., None]).sum(dim=1))

class Bent:
    def logits(self, model, batch):
        logits = super().logits(model, batch)
        return torch.where(logits.isfinite(), (50 * logits).sin() * 3, logits)

class regression(Bent, clue_ft.RegressionHead): ...
class choice(Bent, clue_ft.ChoiceHead): ...
class span(Bent, clue_ft.SpanHead): ...
class tagging(Bent, clue_ft.TaggingHead): ...

class Reversed(clue_ft.ClassificationHead):
    def encode(self, examples):
        return super().encode([example._replace(text=example.text[::-1]) for example in examples])

    def predict(self, model, batch):
        return super().predict(model, batch)
"""


@pytest.fixture
def with_head(own, module):
    module("export_ideas", IDEAS)
    return lambda kind, name, **more: own(kind, head___target_=f"export_ideas.{name}", **more)


@pytest.mark.parametrize(("kind", "name"), [("classification", "Same"), ("tagging", "OtherLoss")])
def test_a_subclass_that_predicts_as_the_built_in_head_does_exports_as_it_does(
    own, with_head, cli, refusal, kind, name
):
    run = with_head(kind, name)
    assert "--trust-code" in refusal("export", run.path, "--output=mine")
    assert "transformers.pipeline" in cli("export", run.path, "--output=mine", "--trust-code").out
    assert_same_answers(run, "mine", kind)
    mine, stock = snapshot("mine"), snapshot(own(kind).export("stock"))
    assert not any(b"alice" in content for content in mine.values())
    for file in ("config.json", "tokenizer.json", "predict.py", *(["model.safetensors"] if name == "Same" else [])):
        assert Path("mine", file).read_bytes() == Path("stock", file).read_bytes()
    assert len(mine) == len(stock)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("classification", "LayerMix"),
        ("choice", "choice"),
        *(pytest.param(kind, kind, marks=pytest.mark.slow) for kind in ("regression", "span", "tagging")),
        pytest.param("classification", "Same", marks=pytest.mark.slow),
    ],
)
def test_onnx_is_traced_through_the_heads_own_logits(with_head, kind, name):
    run = with_head(kind, name)
    if name != "Same":
        with pytest.raises(clue_ft.UserError, match=r"overrides (`build`, )?`logits`. Use --format onnx"):
            run.export("model")
    assert_same_answers(run, run.export("model", "onnx"), kind)


def test_other_inputs_or_decoding_are_refused_by_name(with_head):
    with pytest.raises(clue_ft.UserError, match="Reversed: it overrides `encode`, `predict`,"):
        with_head("classification", "Reversed").export("model", "onnx")


@pytest.mark.parametrize("format", ["transformers", pytest.param("onnx", marks=pytest.mark.slow)])
def test_added_tokens_are_exported(finetune, format):
    texts = ["我的花呗", "借呗 花呗借呗", "花 呗", "他们"]
    rows = [{"text": text + HANZI[row], "label": row % 2} for row in range(8) for text in texts]
    run = finetune("custom", train_data=rows, model__add_tokens=["花呗", "借呗"])
    folder = run.export("model", format)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    assert tokenizer.encode("花呗借呗", add_special_tokens=False) == [len(tokenizer) - 2, len(tokenizer) - 1]
    script = runpy.run_path("model/predict.py")
    found = [output["probability"] for output in script["predict"](script["Model"](), texts)]
    assert found == pytest.approx([row["probability"] for row in run.predict(texts, probabilities=True)], abs=1e-5)


READER = """
import clue_ft

def read(path):
    for row, line in enumerate(path.read_text(encoding="utf-8").split()):
        yield clue_ft.TextExample(row, line[1:], keep=((0, 1),), label=line[0])

class Head(clue_ft.ClassificationHead):
    name = "first"
"""


def test_a_run_with_its_own_reader_is_checked_on_dev_also_after_an_edit(train, module, cli):
    module("export_reader", READER)
    file = write(Path("rows.own"), " ".join("是否"[row % 2] + HANZI[row : row + 9] for row in range(30)))
    plugins = ["task.reader._target_=export_reader.read", "head._target_=export_reader.Head"]
    run = train("custom", f"data.train_file={file}", *plugins)
    module("export_reader", READER.replace("first", "second"))
    finished = cli("export", run.path, "--output=model", "--trust-code")
    assert re.search(r"Checked on \d+ of the \d+ dev examples", finished.out), finished.err
    script = runpy.run_path("model/predict.py")
    with pytest.raises(ValueError, match="keep the spans that matter"):
        script["predict"](script["Model"](), [HANZI * 3])


@pytest.mark.parametrize("part", sorted(set(SCRIPTS.values())))
def test_a_script_is_whole_without_clue_ft(part):
    script = predict_script("transformers" if part == "language" else "onnx", part)
    assert not re.search(r"^(from|import) (clue_ft|\.)", script, re.MULTILINE)
    assert ("torch" in re.findall(r"^import (\w+)", script, re.MULTILINE)) == (part == "language")
    # Undefined names, names defined twice, and unused imports.
    lint = [sys.executable, "-m", "ruff", "check", "--isolated", "--select=F", "-"]
    assert (found := subprocess.run(lint, input=script.encode(), capture_output=True)).returncode == 0, found.stdout


def test_int8_is_smaller_and_near(own, cli):
    run = own("regression")
    out = cli("export", run.path, "--output", "model", "--int8").out
    assert re.search(r"in int8 +100.0%", out)
    assert Path("model/model.onnx").stat().st_size < (run.path / "model/model.safetensors").stat().st_size


@pytest.mark.parametrize(("rows", "wrong", "refused"), [(500, 25, False), (500, 100, True), (10, 3, False)])
def test_int8_is_refused_where_it_clearly_ruins_the_model(rows, wrong, refused):
    examples = [TextExample(row, "我", label="好") for row in range(rows)]
    right, kind = Answers(examples, ["好"] * rows, np.ones(rows)), answer_type("label")
    checker = Checker(right, right, "fp32", kind, kind.metrics["accuracy"], {})
    share = 1 - wrong / rows
    assert checker.has_lost_much(Verdict("int8", share, 100 * share, None, False)) == refused


@pytest.mark.slow
@pytest.mark.parametrize("format", ["transformers", "onnx"])
@pytest.mark.parametrize("kind", ["pairs", "multilabel", "tagging", "span", "choice"])
@pytest.mark.parametrize("family", ["bert", "xlm-r", "electra", "deberta", "modernbert"])
def test_other_families_and_kinds(own, checkpoint, family, kind, format):
    run = own(kind, checkpoint(family), data__to_simplified=family == "electra")
    assert_same_answers(run, run.export("model", format), kind)


def test_an_export_that_disagrees_is_not_kept(own, monkeypatch):
    run = own("regression")
    monkeypatch.setattr(clue_ft.RegressionHead, "_for_stock_pipeline", lambda *_: {})
    with pytest.raises(clue_ft.UserError, match="more than rounding"):
        run.export("model")
    assert not list(Path().glob("*model*"))


def test_an_export_replaces_only_an_earlier_one_and_needs_no_dev(train, cli, refusal):
    run = train("wsc", "data.limit_dev=0")
    for _ in range(2):
        assert "Checked on made-up texts" in cli("export", run.path, "--output", "model").out
    script = runpy.run_path("model/predict.py")
    with pytest.raises(ValueError, match="A mark lies beyond"):
        script["predict"](script["Model"](), [f"_我们_{HANZI * 3}[他]"])
    write(Path("model/notes.txt"), "mine")
    for place in ("model", "model/notes.txt", run.path, run.model):
        assert "Name a new or empty folder" in refusal("export", run.path, "--output", place)
    assert "Cannot export head=onepass" in refusal("export", train("c3", "head=onepass").path, "--output", "new")


def test_a_masked_lms_folder_fills_masks(train, pretrained):
    run = train("tnews", "head=mlm", f"model.path={pretrained}", "train.max_steps=1")
    assert len(transformers.pipeline("fill-mask", str(run.model))("我[MASK]的")) == 5
