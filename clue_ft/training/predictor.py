"""Prediction and evaluation over all processes, in length-sorted batches whose order is undone at the end."""

import math
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
import torch

from clue_ft.answers.base import AnswerType, Decoding, compute_metrics
from clue_ft.answers.metrics.base import Metric
from clue_ft.answers.scores import Scores
from clue_ft.data.examples import Answer, Example
from clue_ft.heads.base import Feature, Head, without_padding
from clue_ft.training.batching import to_device
from clue_ft.training.loaded import LoadedModel
from clue_ft.training.sampling import encode
from clue_ft.utils.errors import Interrupted, UserError, unexpected
from clue_ft.utils.progress import progress_bar

Reader = Callable[[], list[np.ndarray]]  # waits for the device, and returns a batch's outputs

_UNREAD_BATCHES = 32  # while outputs stay unread, the host collates the next batch as a GPU runs this one
_CPU_BATCH_TOKENS = 768  # without gradients to add up, a larger batch is no faster on a CPU, and takes more memory


class Diverged(UserError):
    pass


class Predictor(LoadedModel):
    def __call__(self, examples: Sequence[Example], name: str, features: Sequence[Feature] | None = None) -> Scores:
        features = features or encode(self.head, examples)
        scores = self.head.scores(examples, features, self.outputs(features, name))
        if not isinstance(scores, Scores) or len(scores.ids) != len(examples):
            raise unexpected("head.scores", f"clue_ft.Scores with an id for each of {len(examples)} examples", scores)
        return scores

    def outputs(self, features: Sequence[Feature], name: str) -> list[np.ndarray]:
        """What the head predicts for each feature, in the order given, in every process."""
        gathered = self.distributed.gather((self._local_outputs(features, name), self.stop.signal_number))
        if signal_number := max(number for _, number in gathered):
            raise Interrupted(signal_number)
        outputs = {index: output for share, _ in gathered for index, output in share.items()}
        if any(map(_is_broken, outputs.values())):
            raise Diverged(f"The model's scores on {name} are not finite. Lower train.lr, or use bf16 or fp32.")
        return [outputs[index] for index in range(len(features))]

    @torch.no_grad()
    def _local_outputs(self, features: Sequence[Feature], name: str) -> dict[int, np.ndarray]:
        self.model.module.eval()
        cap = _CPU_BATCH_TOKENS if self.distributed.device.type == "cpu" else math.inf
        pending = self.budget.split(features, self.distributed.rank, self.distributed.world_size, cap)[::-1]
        processes = self.distributed.world_size if self.is_sharded else 1  # that wait for each of this one's passes
        idle_passes = self.budget.most_passes(features, processes, cap) - len(pending) if self.is_sharded else 0
        outputs: dict[int, np.ndarray] = {}
        unread: list[tuple[list[int], Reader]] = []
        total = sum(features[index].tokens for indices in pending for index in indices)
        with ExitStack() as held:
            bar = held.enter_context(progress_bar(name, total=total, unit="tok", unit_scale=True, leave=False))
            if len(pending) > 1 and not (self._has_own_predict or self.is_sharded):
                held.enter_context(self.distributed.accelerator.autocast())  # it keeps cast weights until it is left
                held.enter_context(self.model.backbone.fixed_weights())
            while pending and (self.is_sharded or not self.stop.signal_number):
                indices = pending.pop()
                chosen = [features[index] for index in indices]
                try:
                    unread.append((indices, self._start(chosen)))
                    bar.update(sum(feature.tokens for feature in chosen))
                except (RuntimeError, MemoryError) as error:
                    self.budget.shrink(error, chosen, processes)
                    rest = indices + [index for waiting in pending for index in waiting]
                    regrouped = self.budget.split([features[index] for index in rest], 0, 1)
                    pending = [[rest[row] for row in rows] for rows in reversed(regrouped)]
                if len(unread) == _UNREAD_BATCHES or not pending:
                    outputs.update(pair for indices, read in unread for pair in zip(indices, read(), strict=True))
                    unread.clear()
        for _ in range(idle_passes):
            self._start([features[0]])
        return outputs

    @property
    def _has_own_predict(self) -> bool:
        """A head's own `predict` may do anything, even change the weights."""
        return getattr(self.head.predict, "__func__", None) is not Head.predict

    def _start(self, features: list[Feature]) -> Reader:
        batch = to_device(self.head.collate(features), self.distributed.device)
        with self.distributed.accelerator.autocast():
            if self._has_own_predict:
                outputs = _checked(self.head.predict(self.model.module, batch), len(features))
                return lambda: outputs
            logits = self.head.logits(self.model.module, batch).clone()  # a view could keep all the hidden states
        return lambda: _checked(without_padding(logits), len(features))


class Evaluation(NamedTuple):
    scores: Scores
    answers: list[Answer]
    metrics: dict[str, float]
    decoding: Decoding


class Evaluator:
    """Scores the model on a labelled split."""

    def __init__(
        self,
        examples: Sequence[Example],
        predictor: Predictor,
        answer_type: AnswerType,
        metrics: dict[str, Metric],
        name: str = "dev",
    ) -> None:
        self._examples, self._predictor, self._name = examples, predictor, name
        self._answer_type, self._metrics = answer_type, metrics
        self._features = encode(predictor.head, examples)

    def evaluate(self, decoding: Decoding | None = None) -> Evaluation:
        """Without a `decoding`, one is fitted to this split."""
        scores, answer_type = self._predictor(self._examples, self._name, self._features), self._answer_type
        if decoding is None:
            decoding = answer_type.fit_decoding(scores, self._examples, self._metrics[answer_type.task.metric])
        scores = answer_type.with_decoding(scores, decoding)
        answers = answer_type.decode(scores)
        return Evaluation(scores, answers, compute_metrics(self._metrics, answers, self._examples), decoding)


def _checked(outputs: Any, count: int) -> list[np.ndarray]:
    if torch.is_tensor(outputs) or not isinstance(outputs, Collection) or len(outputs) != count:
        raise unexpected("head.predict", f"a list of {count} NumPy arrays, one for each feature", outputs)
    return [np.asarray(output) for output in outputs]


def _is_broken(output: np.ndarray) -> bool:
    """-inf marks a candidate that is ruled out."""
    return output.dtype.kind == "f" and (not output.size or not (output < np.inf).all())
