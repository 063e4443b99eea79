"""What a stand-in cannot show: the kernels' own dropout, waits for the device, and memory that really runs out."""

import logging
from pathlib import Path

import pytest
import torch

from clue_ft.backbones.attention import attend_flash, attend_padded
from clue_ft.backbones.packing import Packing
from clue_ft.doctor.stand_in import StandIn
from clue_ft.pipeline.build import load_predictor
from clue_ft.pipeline.configure import configure
from clue_ft.results.folder import RunFolder
from clue_ft.training.batching import to_device
from clue_ft.training.distributed import Distributed
from clue_ft.training.sampling import BatchSampler
from clue_ft.training.trainer import Components, Trainer
from tests.helpers import assemble


@pytest.fixture
def trainer(tiny, precision):
    def call(task, *settings):
        words = [f"task={task}", *tiny, precision, "train.epochs=9", *settings]
        config, (_, examples) = configure(*words), assemble(*words, split="train")
        predictor = load_predictor(config, Path(config.model.path), examples[0], Distributed(config.train.precision))
        assert predictor.model.backbone.flash
        sampler = BatchSampler(predictor.head, examples, len(examples), seed=0)
        return Trainer(config, predictor, sampler, Components(), RunFolder(Path()))

    return call


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("size", [64, 26])
def test_flash_dropout_is_unbiased_and_its_backward_pass_drops_the_same(dtype, size):
    torch.manual_seed(0)
    packing = to_device(Packing.of([1, 7, 130, 512], flash=True), torch.device("cuda"))
    query, key, value = torch.randn(3, 650, 12, size, device="cuda", dtype=dtype)
    exact = attend_padded(query.double(), key.double(), value.double(), packing, 0)
    mean = torch.stack([attend_flash(query, key, value, packing, 0.1) for _ in range(400)]).double().mean(0)
    assert mean.dist(exact) < 0.04 * exact.norm()

    dropped = attend_flash(query, key, value.requires_grad_(), packing, 0.5)
    assert dropped.dist(exact) > 0.5 * exact.norm()
    (gradient,) = torch.autograd.grad(dropped, value, dropped)
    # The output is linear in the values, so these are equal if both passes have one mask.
    assert (gradient.double() * value).sum().item() == pytest.approx(dropped.double().square().sum().item(), rel=0.01)


def test_a_graphs_dropout_follows_the_seed_and_is_new_at_each_replay(trainer):
    graphed = trainer("ocnli", "train.cuda_graphs=true")
    head, model = graphed.model.head, graphed.model.module.train()
    model.base_model.embeddings.eval()  # which leaves only the dropout inside the graph
    model.dropout.eval()
    batch = to_device(head.collate(graphed.sampler[0]), graphed.distributed.device)

    def logits(seed):
        torch.manual_seed(seed)
        with graphed.distributed.accelerator.autocast():
            return [head.logits(model, batch).tolist() for _ in range(2)]

    recorded, replayed = logits(1), logits(1)
    assert recorded == replayed != logits(2)
    assert replayed[0] != replayed[1]


@pytest.mark.parametrize(
    "recipe", ["ocnli", "cmrc", "c3", "c3 head=onepass", "cluener", "ocnli train.cuda_graphs=true"]
)
def test_an_update_never_waits_for_the_device(trainer, recipe):
    training = trainer(*recipe.split())
    training.update()
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss, _ = training.update()
        with pytest.raises(RuntimeError, match="synchronizing"):
            loss.item()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_batch_that_does_not_fit_is_split(tmp_path, precision, caplog, monkeypatch):
    stand_in = StandIn(tmp_path)
    config = stand_in.config("model.num_layers=4", "train.batch_size=2048", "train.max_tokens=1000000", precision)
    training = stand_in.trainer(config, "run")
    monkeypatch.setattr(logging.getLogger("clue_ft"), "handlers", [caplog.handler])
    torch.cuda.set_per_process_memory_fraction(3 * 2**30 / torch.cuda.get_device_properties(0).total_memory)
    try:
        losses = [training.update()[0].item() for _ in range(2)]
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "Out of memory. Going on with train.max_tokens=" in caplog.text
    assert losses == pytest.approx([1.1, 1.1], abs=0.2)  # about log 3, by chance
