"""Each head, family and method in mixed precision on its fast paths, against the padded stock model in fp32."""

import numpy as np
import pytest
import torch

from clue_ft.training.optimizer import Optimizer
from tests.checkpoints import DECODERS, FAMILIES
from tests.helpers import run_of

# The weights all but stand still, so that updates stay comparable after fp16 has skipped some to find its loss scale.
STILL = ["model.dropout=0", "train.lr=1e-12", "train.max_steps=9", "train.eval_every=9"]
TOLERANCE = {"train.precision=bf16": 0.15, "train.precision=fp16": 0.03}

HEADS = ["cmrc", "c3", "c3 head=onepass", "chid", "cluener", "stsb", "tnews head.pooling=mean"]
MASKED_HEADS = ["ocnli head=prompt head.words=[是,不,也]", "chid head=cloze", "tnews head=mlm"]
LANGUAGE_HEADS = ["c3 head=likelihood head.shots=1", "cmrc head=generate head.max_new_tokens=4", "cmrc", "c3"]
METHODS = [
    "ocnli train.fgm=0.1",
    "ocnli train.rdrop=2 model.dropout=1e-9",
    "ocnli train.lora=2",
    "ocnli train.ema=0.5 train.label_smoothing=0.1 train.layer_decay=0.5 train.class_weights=balanced",
    "ocnli train.freeze=1",
    "ocnli train.max_tokens=90",
    "ocnli train.activation_checkpointing=true",
    "ocnli optimizer._target_=torch.optim.SGD",
]
GRAPHED = [f"{recipe} train.cuda_graphs=true" for recipe in ["ocnli", "cmrc", "c3", "cluener", *METHODS]]
CASES = [
    *((family, "ocnli") for family in FAMILIES),
    *(("bert", recipe) for recipe in [*HEADS, *METHODS, *GRAPHED, "ocnli train.compile=true"]),
    *(("pretrained", recipe) for recipe in MASKED_HEADS),
    *((family, "c3 head=likelihood") for family in DECODERS),
    *(("qwen2", recipe) for recipe in [*LANGUAGE_HEADS, "tnews train.lora=2"]),
    ("albert", "ocnli train.cuda_graphs=true"),  # whose layers share their weights
]


@pytest.fixture
def observe(cli, tiny, monkeypatch):
    """Trains, and returns the run and each update's gradient."""

    def step(self, *arguments):
        gradients.append(torch.cat([weight.grad.flatten() for weight in self.parameters if weight.grad is not None]))
        return real_step(self, *arguments)

    def call(task, *settings):
        gradients.clear()
        finished = cli(f"task={task}", *tiny, *STILL, *settings)
        assert "Running with" not in finished.err  # as a fast path says when it falls back
        return run_of(finished), torch.stack(gradients)

    gradients, real_step = [], Optimizer.step
    monkeypatch.setattr(Optimizer, "step", step)
    return call


@pytest.mark.parametrize(("family", "recipe"), CASES)
def test_gradients_and_dev_scores_are_the_stock_models(observe, request, checkpoint, precision, family, recipe):
    model = request.getfixturevalue(family) if family == "pretrained" else checkpoint(family)
    task, *settings = recipe.split()
    run, found = observe(task, f"model.path={model}", *settings, precision)
    plain = ["train.precision=fp32", "train.unpad=false", "train.cuda_graphs=false", "train.compile=false"]
    stock, expected = observe(task, f"model.path={model}", *settings, *plain, "output_dir=stock")

    finite = found.isfinite().all(1)
    assert finite[-1] if "fp16" in precision else finite.all()
    assert found[finite].dist(expected[finite]) < TOLERANCE[precision] * expected[finite].norm()

    # Pretraining scores no dev set. In generation, rounding may change a token, and so all that follows.
    if not {"head=mlm", "head=generate"} & set(settings):
        ours, theirs = (np.load(each.scores_file("dev"))["logits"] for each in (run, stock))
        allowed = np.isfinite(theirs)
        assert (np.isfinite(ours) == allowed).all()
        assert np.linalg.norm(ours[allowed] - theirs[allowed]) < TOLERANCE[precision] * np.linalg.norm(theirs[allowed])
