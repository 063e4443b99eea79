"""Whether a loss couples the examples of a batch, as a contrastive loss, mixup or a batch norm does.

Gradient accumulation is exact only for a loss that is a sum over the examples. Nothing need be declared: a few
features are put through the user's code whole and in halves, and their gradients are compared.
"""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from clue_ft.heads.base import Batch, Feature
from clue_ft.methods.base import Method, State
from clue_ft.training.batching import to_device
from clue_ft.training.hooks import Hooks
from clue_ft.training.loaded import LoadedModel
from clue_ft.training.sampling import BatchSampler
from clue_ft.training.seeds import seed_everything
from clue_ft.training.snapshot import Snapshot
from clue_ft.utils.errors import UserError, is_out_of_memory

_ROUNDING = 3e-4  # of the gradient's norm, in fp32
_BEYOND_CHANCE = 3  # times the distance between two random draws

Gradient = list[Tensor]


def couples_examples(loaded: LoadedModel, sampler: BatchSampler, methods: dict[str, Method], state: State) -> bool:
    """`methods` are those that do not say. They, the model and `state` are left as they were."""
    probe = _Probe(loaded, methods, state)
    # A method may switch a term on or off as training goes on.
    steps = {0, state.total_steps - 1} if methods else {0}
    with probe.restoring():
        features = _sample(sampler[0], loaded.budget.max_tokens)
    try:
        with _without_noise(loaded, state):
            return any(probe.couples(features, step) for step in sorted(steps))
    except Exception as error:
        if is_out_of_memory(error):
            raise UserError(
                f"Out of memory while trying your loss on {len(features)} examples. "
                "Set train.micro_batch_size to the number that it may see at once."
            ) from None
        return True  # it may need a whole batch. Any other fault shows again in the first update.


class _Probe:
    def __init__(self, loaded: LoadedModel, methods: dict[str, Method], state: State) -> None:
        self._state = state
        self._device = loaded.distributed.device
        self._hooks = Hooks(methods, state)
        self._compute_loss = self._hooks.wrap_loss(self._head_loss)
        self._backward = self._hooks.wrap_backward(self._plain_backward)
        self._declared = copy.deepcopy(self._hooks.state_dicts())
        roots = [state, state.head, *methods.values(), *state.model.buffers()]
        self._snapshot = Snapshot(roots, left_out=[*state.model.modules(), *state.model.parameters(), state.examples])

    def couples(self, features: list[Feature], step: int) -> bool:
        half = len(features) // 2
        first, second = features[:half], features[half:]
        whole = self._gradient([features], step)
        gap = _distance(whole, self._gradient([first, second], step))
        if gap <= _ROUNDING:
            return False
        chance = _distance(whole, self._gradient([features], step, seed=1))
        if not gap <= _BEYOND_CHANCE * chance:
            return True
        # Random draws hide the answer. So make the same ones in batches of one shape, and ask if the halves interact.
        longest = [max(features, key=lambda feature: feature.longest)] * 2
        mixed = self._gradient([longest + first + second, longest + second + first], step)
        apart = self._gradient([longest + first + first, longest + second + second], step)
        return not _distance(mixed, apart) <= _ROUNDING

    def _gradient(self, micro_batches: Sequence[list[Feature]], step: int, seed: int = 0) -> Gradient:
        with self.restoring():
            self._state.step = step
            for features in micro_batches:
                seed_everything(seed)
                batch = self._hooks.extend_batch(self._state.head.collate(features), features)
                self._backward(to_device(batch, self._device), 1 / 8, True)
            return [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in self._weights()]

    def _head_loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        logits = self._state.head.logits(self._state.model, batch)
        return self._state.head.loss(logits, batch), logits

    def _plain_backward(self, batch: Batch, weight: float, sync: bool) -> Tensor:
        loss = self._compute_loss(batch)[0] * weight
        loss.backward()
        return loss.detach()

    def _weights(self) -> list[Tensor]:
        return [weight for group in self._state.optimizer.param_groups for weight in group["params"]]

    @contextmanager
    def restoring(self) -> Iterator[None]:
        """Undo what a pass may change: gradients, buffers, the log, and the plug-ins' attributes and state."""
        try:
            yield
        finally:
            self._hooks.load_state_dicts(copy.deepcopy(self._declared))  # which may lie outside the attributes
            self._snapshot.restore()
            for weight in self._weights():
                weight.grad = None


def _sample(batch: list[Feature], max_tokens: int) -> list[Feature]:
    """The shortest features. Some occur in both halves, so that a loss which looks for alike examples finds them."""
    shortest = sorted(batch, key=lambda feature: feature.tokens)[:6]
    order = (0, 1, 2, 3, 4, 5, 0, 1) if 8 * shortest[-1].tokens <= max(max_tokens, 2048) else (0, 1, 2, 0)
    return [shortest[index % len(shortest)] for index in order]


@contextmanager
def _without_noise(loaded: LoadedModel, state: State) -> Iterator[None]:
    """Training mode, but with no dropout, and with a GPU's products in full fp32."""
    backbone = loaded.model.backbone
    flash = backbone.flash
    products = torch.get_float32_matmul_precision()
    state.model.train()
    backbone.model.base_model.eval()
    state.model.training = True
    for module in state.model.modules():
        if isinstance(module, nn.Dropout):
            module.eval()
    backbone.flash = False
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        backbone.flash = flash
        torch.set_float32_matmul_precision(products)


def _distance(first: Gradient, second: Gradient) -> float:
    """As a share of the first's norm. Not a number if either is not finite."""
    norm = nn.utils.get_total_norm
    gap = norm([(one - other).norm() for one, other in zip(first, second, strict=True)])
    share = gap / norm(first).clamp(min=1e-12)
    return float(getattr(share, "full_tensor", share.clone)())
