"""A run of 0.1.0 is not reused if its method may have called the encoder, and so got zeros beyond [CLS]."""

import shutil

import pytest

import clue_ft
from tests.corpus import write
from tests.helpers import run_of

QUICK = ["train.max_steps=1", "data.limit_test=0"]
METHODS = """
import clue_ft

class Base(clue_ft.Method):
    def compute_loss(self, inner, batch, state):
        loss, logits = inner(batch)
        return loss + self.extra(batch, state).mean(), logits

class Direct(Base):
    def extra(self, batch, state): return state.backbone.model.base_model(**batch["inputs"])[0]

class ByFamily(Base):
    def extra(self, batch, state): return state.model.bert(**batch["inputs"])[0]

class ByHelper(Base):
    def extra(self, batch, state):
        import helper
        return helper.encode(state.model, batch)

class OnPooler(clue_ft.Method):
    def setup(self, state): state.model.base_model.pooler.register_forward_pre_hook(lambda module, given: None)

class WholeModel(Base):
    "Not the encoder alone."
    def extra(self, batch, state): return state.model(**batch["inputs"]).logits

class OnWeights(Base):
    def extra(self, batch, state): return state.model.base_model.embeddings.word_embeddings.weight
"""


@pytest.fixture
def of_0_1_0(cli, tiny, module):
    """Trains a run, makes it look as 0.1.0 left it, and returns it with its command."""
    module("mine", METHODS)
    module("helper", "def encode(model, batch): return model.base_model(**batch['inputs'])[0]")

    def call(method, *settings):
        command = ["task=ocnli", *tiny, *QUICK, f"methods.own._target_=mine.{method}", *settings]
        run = run_of(cli(*command))
        run.sources_file.unlink()
        return run, command

    return call


@pytest.mark.parametrize(
    "words",
    [
        "Direct",
        "ByFamily",
        "ByHelper",
        "OnPooler",
        "Direct task=stsb",
        "Direct task=chid head=cloze model.path={masked}",
    ],
)
def test_a_run_that_may_have_got_zeros_stops_the_command(cli, refusal, of_0_1_0, pretrained, words):
    run, command = of_0_1_0(*words.format(masked=pretrained).split())
    message = refusal(*command)
    assert all(word in message for word in ("methods.own", "0.1.0", "if_stale=retrain", "if_stale=keep"))
    assert run_of(cli(*command, "if_stale=keep")).path == run.path
    again = run_of(cli(*command, "if_stale=retrain"))
    assert run_of(cli(*command)).path == again.path != run.path


def test_nor_is_an_unfinished_one_resumed(refusal, of_0_1_0):
    run, command = of_0_1_0("Direct")
    run.result_file.unlink()
    shutil.rmtree(run.model)
    write(run.checkpoints / "step-000000001.safetensors", "state")
    assert "if_stale=retrain" in refusal(*command)


def test_nor_one_whose_method_was_an_object(finetune):
    class Own(clue_ft.Method):
        def compute_loss(self, inner, batch, state):
            loss, logits = inner(batch)
            return loss + state.model.base_model(**batch["inputs"])[0].mean(), logits

    (finetune("ocnli", methods={"own": Own()}, train__max_steps=1).path / "sources.json").unlink()
    with pytest.raises(clue_ft.UserError, match="if_stale=retrain"):
        finetune("ocnli", methods={"own": Own()}, train__max_steps=1)


@pytest.mark.parametrize(
    "words",
    [
        "WholeModel",
        "OnWeights",
        "Direct head.pooling=mean",
        "Direct train.unpad=false",
        "Direct task=cluener",
        "Direct model.path={decoder}",
    ],
)
def test_a_run_that_cannot_have_is_skipped(cli, of_0_1_0, checkpoint, words):
    run, command = of_0_1_0(*words.format(decoder=checkpoint("qwen3")).split())
    assert f"{run.path.name} is finished already" in cli(*command).err
