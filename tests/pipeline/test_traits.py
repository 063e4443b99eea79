"""A subclass gets what its built-in gets, as far as its overrides leave that true."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import clue_ft
from clue_ft.heads.registry import HEADS
from clue_ft.plugins.traits import PLAIN_TRAINING
from clue_ft.results.folder import RunFolder
from clue_ft.results.migrations import upgrade_result
from tests.corpus import HANZI
from tests.helpers import logged, prediction_files, run_of, weights
from tests.training.test_recovery import only_run, terminate_at

SAME = "".join(f"class Same_{name}(HEADS[{name!r}]): pass\n" for name in HEADS)
TASKS = {
    "classification": "tnews",
    "regression": "stsb",
    "choice": "c3",
    "onepass": "c3",
    "span": "cmrc",
    "tagging": "cluener",
    "likelihood": "tnews",
    "prompt": "ocnli",
    "cloze": "chid",
    "mlm": "tnews",
}


@pytest.fixture
def same(module):
    module("same", f"from clue_ft.heads.registry import HEADS\n{SAME}")
    return lambda name: f"head._target_=same.Same_{name}"


@pytest.mark.parametrize("name", TASKS)
def test_an_empty_subclass_trains_as_its_built_in_does(name, train, same, checkpoint, request):
    needs = clue_ft.traits_of(HEADS[name]).needs
    model = request.getfixturevalue("pretrained") if needs == "masked_lm" else checkpoint("llama" if needs else "bert")
    settings = [f"head={name}", f"model.path={model}", "data.max_length=90"]
    settings += [f"head.words=[{','.join(HANZI[:3])}]"] if name == "prompt" else []
    plain, own = train(TASKS[name], *settings), train(TASKS[name], *settings, same(name))
    assert own.path != plain.path
    assert logged(own, "loss") == logged(plain, "loss")
    assert (weights(own), prediction_files(own)) == (weights(plain), prediction_files(plain))
    assert own.result()["head_traits"] == plain.result()["head_traits"]


def test_a_subclass_gets_its_built_ins_refusals(refusal, tiny, same, checkpoint):
    decoder = [*tiny, f"model.path={checkpoint('llama')}"]
    assert "train.class_weights cannot" in refusal(
        "task=tnews", *decoder, same("likelihood"), "train.class_weights=balanced"
    )
    assert "Use head=likelihood" in refusal("task=tnews", *decoder, same("generate"))
    assert "to_simplified" in refusal("task=cmrc", *decoder, same("generate"), "data.to_simplified=true")


def test_a_subclass_says_what_kind_a_file_holds(finetune):
    class Stars(clue_ft.RegressionHead):
        pass

    rows = [{"text": f"我们学习{row}", "label": row % 2} for row in range(30)]
    assert finetune("custom", train_data=rows, head=Stars).result["metric"] == "pearson"


def test_the_nearest_declaration_or_override_decides():
    class Mixin:
        def logits(self, model, batch): ...

    class Loss(clue_ft.ClassificationHead):
        def loss(self, logits, batch): ...

    class Mixed(Mixin, clue_ft.ClassificationHead): ...

    class Declared(Mixed, couples_examples=False): ...

    class Again(Declared):
        def loss(self, logits, batch): ...

    found = [clue_ft.traits_of(each) for each in (Loss, Mixed, Declared, partial(Again))]
    assert [each.couples_examples for each in found] == [None, None, False, None]
    assert [each.reads_all_positions for each in found] == [False, True, True, True]
    assert [each.export for each in found] == ["classification"] * 4
    assert clue_ft.traits_of(Loss().declare(zero_shot=True)).zero_shot and not found[0].zero_shot
    patched = clue_ft.Method()
    assert asdict(clue_ft.traits_of(patched)) == PLAIN_TRAINING
    patched.compute_loss = lambda inner, batch, state: inner(batch)
    assert clue_ft.traits_of(patched).calls_model_freely
    with pytest.raises(clue_ft.UserError, match="Did you mean couples_examples"):
        type("Mistyped", (clue_ft.Method,), {}, couple_examples=True)


@pytest.mark.parametrize("name", HEADS)
def test_stored_runs_get_the_traits_that_reports_read(name):
    stored, declared = upgrade_result({"head": name})["head_traits"], asdict(clue_ft.traits_of(HEADS[name]))
    assert all(stored[trait] == declared[trait] for trait in ("predicts", "needs", "zero_shot"))


METHODS = """
import torch
import clue_ft

class Idle(clue_ft.Method):
    def after_step(self, state): ...

class Late(clue_ft.Method):
    def after_step(self, state):
        if state.step == 5:
            state.backbone.model.get_input_embeddings().weight.data += 1  # which no version counter sees
        if state.step == 6:
            state.model.requires_grad_(True)
"""


def test_a_callback_does_not_put_frozen_weights_into_checkpoints(cli, tiny, module, monkeypatch):
    module("mine", METHODS)
    names = []
    for folder, more in (("plain", []), ("idle", ["methods.idle._target_=mine.Idle"])):
        with monkeypatch.context() as patch:
            terminate_at(patch, 2)
            cli("task=tnews", *tiny, "train.lora=2", f"output_dir={folder}", *more)
        (file,) = Path(folder).glob("*/checkpoints/step-*")
        names.append(set(load_file(file)))
    assert names[0] == names[1]


def test_a_frozen_weight_that_changes_is_saved_and_goes_back_with_the_best(cli, tiny, module, monkeypatch, checkpoint):
    module("mine", METHODS + "def worse(predictions, references): return 0")
    words = ["task=tnews", *tiny, "train.epochs=3", "train.freeze=1", "methods.late._target_=mine.Late"]
    unbroken = run_of(cli(*words, "output_dir=unbroken", "data.limit_dev=0"))
    for update in (5, 2):
        with monkeypatch.context() as patch:
            terminate_at(patch, update)
            cli(*words, "data.limit_dev=0")
        assert not only_run().finished
    assert weights(run_of(cli(*words, "data.limit_dev=0"))) == weights(unbroken)
    first_is_best = run_of(cli(*words, "metrics.flat._target_=mine.worse", "task.metric=flat"))
    assert first_is_best.result()["best_step"] == 3
    name = "bert.embeddings.word_embeddings.weight"
    assert load_file(first_is_best.model / "model.safetensors")[name].equal(
        load_file(checkpoint("bert") / "model.safetensors")[name]
    )


def test_a_method_that_calls_the_encoder_sees_every_position(finetune):
    class Sizes(clue_ft.Method):
        def compute_loss(self, inner, batch, state):
            hidden = state.backbone.model.base_model(**batch["inputs"]).last_hidden_state
            state.log("smallest", torch.linalg.vector_norm(hidden[batch["token_mask"]], dim=1).min())
            return inner(batch)

    run = finetune("tnews", methods={"sizes": Sizes})
    assert run.result["unpadded"]
    assert min(logged(RunFolder(run.path), "smallest")) > 1
