"""Each way of running the model against the stock one, and a resumed run against an unbroken one."""

import signal
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from clue_ft.backbones.linear import matmul_library
from clue_ft.doctor.stand_in import StandIn, padded
from clue_ft.heads.base import Feature
from clue_ft.methods.base import Method, State
from clue_ft.training.batching import to_device
from clue_ft.training.predictor import Predictor
from clue_ft.utils.errors import Interrupted

_SMALL = ("model.num_layers=2", "train.batch_size=8")


class Verdict(NamedTuple):
    passed: bool
    detail: str


def check_training(stand_in: StandIn, *settings: str) -> Verdict:
    config = stand_in.config(*_SMALL, "model.dropout=0", *settings)
    predictor = stand_in.predictor(config)
    head, model, distributed = predictor.head, predictor.model.module.train(), predictor.distributed
    features = head.encode(stand_in.examples[:8])
    for chosen in (features[::-1], features):  # a CUDA graph is recorded on one batch, and replayed on another
        batch = to_device(head.collate(chosen), distributed.device)
        with distributed.accelerator.autocast():
            logits = head.logits(model, batch)
        found = _with_gradient(logits, model)
    verdict = _against_stock(found, stand_in.stock_model(config), predictor, features)
    backbone, library = predictor.model.backbone, matmul_library(distributed.device, distributed.precision)
    return verdict._replace(detail=f"{verdict.detail}; {library}{', flash attention' * backbone.flash}")


def check_prediction(stand_in: StandIn, *settings: str) -> Verdict:
    config = stand_in.config(*_SMALL, "train.max_tokens=200", *settings)
    predictor = stand_in.predictor(config)
    features = predictor.head.encode(stand_in.examples[:16])
    found = torch.from_numpy(np.stack(predictor.outputs(features, "doctor")))
    with torch.no_grad():
        return _against_stock([found], stand_in.stock_model(config), predictor, features)


def _with_gradient(logits: Tensor, model: torch.nn.Module) -> list[Tensor]:
    gradients = torch.autograd.grad(logits[:, 0].sum(), list(model.parameters())) if logits.requires_grad else ()
    return [logits.detach().float().cpu(), *([_flat(gradients)] if gradients else [])]


def _against_stock(found: list[Tensor], stock: Any, predictor: Predictor, features: Sequence[Feature]) -> Verdict:
    """The truth is the stock model in fp64 on the CPU. We may err a few times as much as it does on the device."""
    stock.eval().load_state_dict(predictor.model.module.state_dict())
    inputs = padded(features, predictor.head.tokenizer.hf_tokenizer)

    def run(autocast: Callable[[], AbstractContextManager[Any]]) -> list[Tensor]:
        with autocast():
            logits = stock(**to_device(inputs, stock.device)).logits
        return _with_gradient(logits, stock)

    stock.double()
    exact = run(nullcontext)
    stock.float().to(predictor.distributed.device)
    ours, theirs = (
        float(torch.stack([part.dist(true) / true.norm() for part, true in zip(parts, exact, strict=True)]).max())
        for parts in (found, run(predictor.distributed.accelerator.autocast))
    )
    return Verdict(ours <= 4 * theirs + 1e-5, f"error {ours:.1e}, the stock model's {theirs:.1e}")


class _Stop(Method):
    def after_step(self, state: State) -> None:
        if state.step == 3:
            raise Interrupted(signal.SIGTERM)


def check_resuming(stand_in: StandIn, *settings: str) -> Verdict:
    """A GPU adds up some gradients in no fixed order, so there the runs need only be close."""
    config, name = stand_in.config(*_SMALL, "train.max_steps=6", *settings), "-".join(settings)
    unbroken = stand_in.trainer(config, f"unbroken-{name}")
    start = _flat(unbroken.model.module.parameters())
    unbroken.fit()
    with suppress(Interrupted):
        stand_in.trainer(config, name, {"stop": _Stop()}).fit()
    resumed = stand_in.trainer(config, name)
    if resumed.checkpoints.newest() is None:
        return Verdict(False, "the stopped run left no checkpoint")
    resumed.fit()
    expected, found = (_flat(trainer.model.module.parameters()) for trainer in (unbroken, resumed))
    gap = float(found.dist(expected) / start.dist(expected))
    allowed = 0 if resumed.distributed.device.type == "cpu" else 0.1
    return Verdict(gap <= allowed, f"differs by {gap:.1e} of what training changed" if gap else "bit for bit")


def _flat(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.detach().flatten() for tensor in tensors]).float().cpu()
