"""Clipping, skipping and saving work for any optimizer and dtype, and schedules are those of `transformers`."""

from functools import partial

import pytest
import torch
import transformers

from clue_ft.config.schema import TrainConfig
from clue_ft.training.checkpoints import Checkpoint, Checkpoints, TrainerProgress
from clue_ft.training.optimizer import Optimizer, default_groups
from clue_ft.training.schedule import make_schedule

SETTINGS = TrainConfig(lr=0.1, weight_decay=0)
FACTORIES = [
    None,
    torch.optim.AdamW,
    torch.optim.RMSprop,
    torch.optim.Adamax,
    torch.optim.Adafactor,
    partial(torch.optim.SGD, momentum=0.9),
    partial(torch.optim.SGD, momentum=0.9, fused=True),
]


def stepped(factory, gradients, dtype=torch.float32, scaler=None):
    weight = torch.nn.Parameter(torch.ones(2, dtype=dtype))
    optimizer = Optimizer({"w": weight}, default_groups([weight], SETTINGS), SETTINGS, scaler, factory)
    skipped = []
    for step, gradient in enumerate(gradients):
        weight.grad = torch.tensor(gradient, dtype=dtype)
        if scaler:
            weight.grad = scaler.scale(weight.grad)
        optimizer.unscale()
        skipped.append(bool(optimizer.step(step, 1.0)))
    return weight, optimizer, skipped


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("factory", FACTORIES)
def test_a_bad_gradient_is_skipped_and_a_long_one_clipped(factory, scaled):
    scaler = torch.amp.GradScaler("cpu", init_scale=8) if scaled else None
    weight, _, skipped = stepped(factory, [[0.1, 0.2], [torch.nan, 1], [torch.inf, 1], [30.0, 40.0]], scaler=scaler)
    expected = torch.nn.Parameter(torch.ones(2))
    plain = (factory or torch.optim.AdamW)([{"params": [expected], "weight_decay": 0}], lr=0.1)
    for gradient in ([0.1, 0.2], [0.6, 0.8]):
        expected.grad = torch.tensor(gradient)
        plain.step()
    assert skipped == [False, True, True, False]
    torch.testing.assert_close(weight, expected)
    assert not scaled or scaler.get_scale() == 2


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_a_checkpoint_holds_any_dtype(tmp_path, dtype):
    weight, optimizer, _ = stepped(torch.optim.RMSprop, [[0.1, 0.2]], dtype)
    state = optimizer.state_dict()
    Checkpoints(tmp_path).save(Checkpoint(TrainerProgress(step=1), {"w": weight}, {"optimizer": state}))
    _, weights, components = Checkpoints(tmp_path).newest()
    torch.testing.assert_close(
        [weights["w"], components["optimizer"]["state"]], [weight, state["state"]], rtol=0, atol=0
    )
    assert components["optimizer"]["param_groups"] == state["param_groups"]


@pytest.mark.parametrize("name", ["cosine", "constant", "constant_with_warmup", "polynomial", "inverse_sqrt"])
def test_a_named_schedule(name):
    optimizer, expected = torch.optim.SGD([torch.zeros(())], lr=0.1), []
    scheduler = transformers.get_scheduler(name, optimizer, 2, 20)
    for _ in range(20):
        expected += scheduler.get_last_lr()
        optimizer.step()
        scheduler.step()
    schedule = make_schedule(TrainConfig(lr=0.1, schedule=name), 20)
    assert [0.1 * schedule(step) for step in range(20)] == pytest.approx(expected)
