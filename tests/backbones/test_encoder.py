import contextlib
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from clue_ft.backbones import attention, unpadded
from clue_ft.backbones.checkpoint import fingerprint, locate
from clue_ft.backbones.encoder import Encoder
from clue_ft.backbones.transformer import _PROBES
from clue_ft.config import catalog
from clue_ft.config.schema import ModelConfig
from clue_ft.pipeline.configure import configure
from clue_ft.utils.errors import UserError
from tests.checkpoints import FAMILIES, UNPADDED, edit_config
from tests.helpers import assemble, weights

TASKS = ["ocnli", "cmrc", "c3"]


def stock_logits(task, folder, example):
    """With nothing but `transformers`."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    if task == "ocnli":
        model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
        return model(**tokenizer(example.text, example.pair, return_tensors="pt")).logits[0]
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(folder)
    inputs = tokenizer(example.question, example.context, return_tensors="pt")
    output, context = model(**inputs), torch.tensor([part == 1 for part in inputs.sequence_ids()])
    return (output.start_logits[0, context, None] + output.end_logits[0, None, context]).tril(49).triu()


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_trains_with_every_head_and_exports(train, checkpoint, tiny, family, task):
    run = train(task, f"model.path={checkpoint(family)}", "data.max_length=256")
    assert run.result()["unpadded"] == (family in UNPADDED)
    assert transformers.AutoConfig.from_pretrained(run.model).dtype == torch.float32
    saved = np.load(run.scores_file("dev"))["logits"][0]
    predictor, examples = assemble(f"task={task}", *tiny, f"model.path={run.model}", "data.max_length=256")
    with torch.no_grad():
        if task == "c3":
            model = transformers.AutoModelForMultipleChoice.from_pretrained(run.model)
            inputs = predictor.model.backbone._inputs(predictor.head.encode(examples[:1])[0].rows, None, unpad=False)
            expected = model(**{name: value[None] for name, value in inputs.items()}).logits[0]
            assert saved[: len(expected)] == pytest.approx(expected.numpy(), abs=1e-4)
        elif task == "cmrc":
            assert np.isclose(stock_logits(task, run.model, examples[0]), saved[0], atol=1e-4).any()
        else:
            assert saved == pytest.approx(stock_logits(task, run.model, examples[0]).numpy(), abs=1e-4)


def logits_and_gradients(*settings):
    predictor, examples = assemble(*settings, "model.dropout=0")
    head, model = predictor.head, predictor.model.module.train()
    batch = head.collate(head.encode(examples))
    logits = head.logits(model, batch)
    head.loss(logits, batch).backward()
    assert predictor.model.backbone.unpadded == ("train.unpad=true" in settings)
    return logits, {name: weight.grad for name, weight in model.named_parameters()}


@pytest.mark.parametrize("as_gpu", [False, True])
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("family", UNPADDED)
def test_unpadded_path_equals_the_stock_model(tiny, checkpoint, request, family, task, as_gpu):
    if as_gpu:
        request.getfixturevalue("gpu_path")
    settings = [f"task={task}", *tiny, f"model.path={checkpoint(family)}"]
    found, expected = (logits_and_gradients(*settings, f"train.unpad={flag}") for flag in ("true", "false"))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_a_path_that_disagrees_is_not_used(tiny, monkeypatch):
    monkeypatch.setattr(unpadded, "attend", lambda query, key, value, *_: value)
    assert not assemble("task=ocnli", *tiny)[0].model.backbone.unpadded


@pytest.mark.parametrize(
    "fault",
    [lambda rows: rows.roll(1, 0), lambda rows: rows.detach() + 0 * rows, lambda rows: rows * torch.nan, None],
    ids=["forward", "backward", "nan", "none"],
)
def test_the_path_is_checked_in_the_precision_that_will_train(train, monkeypatch, fault):
    def attend(*arguments):
        rows = attention.attend_padded(*arguments)
        return fault(rows) if fault and rows.dtype == torch.bfloat16 else rows

    monkeypatch.setattr(unpadded, "attend", attend)
    assert train("tnews", "train.precision=bf16", "train.epochs=0").result()["unpadded"] == (fault is None)


@pytest.mark.parametrize(("thrown_off", "is_used"), [({0}, True), ({0, 2, 5}, True), ({0, 1, 3, 4}, False)])
def test_a_few_badly_rounded_texts_do_not_count_against_the_path(tiny, monkeypatch, thrown_off, is_used):
    probe = Encoder._probe

    def noisy(self, texts, unpad, autocast):
        return [part + (unpad and _PROBES.index(texts) in thrown_off) for part in probe(self, texts, unpad, autocast)]

    monkeypatch.setattr(Encoder, "_probe", noisy)
    assert assemble("task=ocnli", *tiny)[0].model.backbone.unpadded == is_used


def test_training_with_dropout_is_as_noisy_as_the_stock_model(tiny):
    def mean_and_spread(flag):
        predictor, examples = assemble("task=ocnli", *tiny, "model.dropout=0.2", f"train.unpad={flag}")
        batch = predictor.head.collate(predictor.head.encode(examples[:1] * 4000))
        with torch.no_grad():
            return torch.std_mean(predictor.head.logits(predictor.model.module.train(), batch), dim=0)

    torch.testing.assert_close(mean_and_spread("true"), mean_and_spread("false"), atol=0.03, rtol=0)


def test_capitals_are_known_in_training_and_after_reloading(train):
    run = train("tnews")
    tokenizer = transformers.AutoTokenizer.from_pretrained(run.model)
    assert "[UNK]" not in tokenizer.tokenize("新款GPU支持WiFi")
    cased = transformers.AutoTokenizer.from_pretrained(train("tnews", "model.lower_case=false").model)
    assert "[UNK]" in cased.tokenize("新款GPU支持WiFi")


@pytest.mark.parametrize("family", ["bert", "xlm-r", "xlnet", "modernbert"])
def test_special_tokens_in_a_text_stay_text(tiny, checkpoint, family):
    tokenizer = assemble("task=tnews", *tiny, f"model.path={checkpoint(family)}")[0].head.tokenizer
    special = set(tokenizer.hf_tokenizer.all_special_ids) - {tokenizer.hf_tokenizer.unk_token_id}
    (ids,) = tokenizer.ids(["我".join(tokenizer.hf_tokenizer.all_special_tokens)])
    assert ids and special.isdisjoint(ids)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: edit_config(folder, model_type="roberta"), "set model.type=bert"),
        (lambda folder: edit_config(folder, num_hidden_layers=3), "encoder weights random"),
        (lambda folder: edit_config(folder, intermediate_size=64), "encoder weights random"),
        (lambda folder: (folder / "vocab.txt").unlink(), "has no vocabulary"),
        (lambda folder: (folder / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n"), "nearly empty"),
        (lambda folder: (folder / "model.safetensors").unlink(), "has no weights"),
        (lambda folder: (folder / "config.json").write_text("{"), "Cannot load"),
    ],
)
def test_broken_checkpoints_are_refused(refusal, tiny, checkpoint, tmp_path, damage, message):
    damage(shutil.copytree(checkpoint("bert"), tmp_path / "broken"))
    assert message in refusal("task=tnews", *tiny, "model.path=broken")
    assert not (tmp_path / "outputs").exists()


def test_a_checkpoints_own_code_runs_only_when_trusted(cli, refusal, tiny, checkpoint, tmp_path):
    folder, witness = shutil.copytree(checkpoint("bert"), tmp_path / "custom"), tmp_path / "ran"
    edit_config(folder, model_type="custom", auto_map={"AutoConfig": "own.Config"})
    (folder / "own.py").write_text(f"open({str(witness)!r}, 'w').close()\n")
    assert "model.trust_remote_code=true" in refusal("task=tnews", *tiny, "model.path=custom")
    assert not witness.exists()
    cli("task=tnews", *tiny, "model.path=custom", "model.trust_remote_code=true")
    assert witness.exists()


@pytest.mark.parametrize("family", ["bert", "albert", "xlnet", "modernbert"])
def test_fewer_layers_and_one_dropout_rate(tiny, checkpoint, family):
    settings = [f"model.path={checkpoint(family)}", "model.num_layers=1", "model.dropout=0.3"]
    model = assemble("task=tnews", *tiny, *settings)[0].model.module
    assert model.config.num_hidden_layers == 1
    assert {module.p for module in model.modules() if isinstance(module, torch.nn.Dropout)} == {0.3}


def test_a_run_as_the_checkpoint_keeps_its_classifier_only_for_the_same_labels(train):
    def classifier(run):
        return transformers.AutoModelForSequenceClassification.from_pretrained(run.model).classifier.weight

    first = train("afqmc")
    assert torch.equal(classifier(train("csl", f"model.path={first.path}", "train.epochs=0")), classifier(first))
    assert not torch.allclose(
        classifier(train("wsc", f"model.path={first.path}", "train.epochs=0", "seed=1")), classifier(first), atol=0.1
    )


def test_a_checkpoints_fingerprint_is_of_its_content(checkpoint, tmp_path):
    copy = shutil.copytree(checkpoint("bert"), tmp_path / "copy")
    assert fingerprint(copy) == fingerprint(checkpoint("bert"))
    with (copy / "model.safetensors").open("ab") as file:
        file.write(b" ")
    assert fingerprint(copy) != fingerprint(checkpoint("bert"))


def test_model_configs():
    assert configure("task=cmrc").model.path == "hfl/chinese-roberta-wwm-ext"
    for name in catalog.options("model"):
        assert f"\nname: {name}\npath: " in (catalog.CONF / "model" / f"{name}.yaml").read_text(encoding="utf-8")
    assert configure("task=cmrc", "model.path=someone/their-model").model.name == "their-model"


@pytest.mark.parametrize("status", [404, 503])
def test_a_mirrors_bare_404_means_that_a_file_is_absent(checkpoint, monkeypatch, status):
    def download(_repository, name, revision):
        if (file := checkpoint("bert") / name).is_file():
            return file
        answer = SimpleNamespace(status_code=status, headers={}, request=None)
        raise LocalEntryNotFoundError("no answer") from HfHubHTTPError(str(status), response=answer)

    monkeypatch.setattr("clue_ft.backbones.hub.hf_hub_download", download)
    with contextlib.nullcontext() if status == 404 else pytest.raises(UserError, match="no answer"):
        assert locate(ModelConfig(path="someone/model")) == checkpoint("bert")


@pytest.mark.parametrize("reachable", [True, False])
def test_a_cached_decoder_gets_its_chat_template_and_loads_without_a_network(checkpoint, monkeypatch, reachable):
    folder, asked, late = checkpoint("qwen2"), [], ["chat_template.jinja", "generation_config.json"]

    def cached(_repository, name, revision):
        return str(folder / name) if name not in late and (folder / name).is_file() else None

    def download(_repository, name, revision):
        if not reachable:
            raise LocalEntryNotFoundError("no answer")
        asked.append(name)
        return folder / name

    monkeypatch.setattr("clue_ft.backbones.hub.try_to_load_from_cache", cached)
    monkeypatch.setattr("clue_ft.backbones.hub.hf_hub_download", download)
    assert locate(ModelConfig(path="someone/model")) == folder
    assert asked == (late if reachable else [])


def test_model_type_overrides_a_wrong_config(train, checkpoint, tmp_path):
    edit_config(shutil.copytree(checkpoint("bert"), tmp_path / "mislabelled"), model_type="roberta")
    run = train("tnews", "model=roberta-large", "model.path=mislabelled")
    assert weights(run) == weights(train("tnews"))
    assert transformers.AutoConfig.from_pretrained(run.model).model_type == "bert"
