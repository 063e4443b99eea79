"""Running what an export wrote, through the library that its user will use, beside the run itself."""

import math
import runpy
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clue_ft.answers.base import AnswerType
from clue_ft.answers.metrics.base import Metric
from clue_ft.export.kinds import Output, as_answer, as_input, pipeline_of
from clue_ft.results.stored_answers import Answers
from clue_ft.utils.errors import UserError

Runner = Callable[[list[Any]], list[Output]]

_ROUNDING = 1e-3  # of a probability, or of a number as a share of its scale
_TIES = 0.005  # the share of answers that rounding may tip over
_NEAR = 0.05  # of its scale, within which a number in int8 or half precision counts as the same
_LEAST_AGREEMENT = 0.9  # from which an int8 model is accepted whatever its score
_STANDARD_ERRORS = 3


class Verdict(NamedTuple):
    name: str
    agreement: float  # the share of the run's stored answers that it gives
    score: float | None
    per_second: float | None
    is_exact: bool  # against the run's model in fp32, but for rounding


class Checker:
    def __init__(
        self,
        loaded: Answers,
        stored: Answers | None,
        precision: str,
        answer_type: AnswerType,
        metric: Metric,
        settings: dict[str, Any],
    ) -> None:
        """`loaded` are the answers of the run's model in fp32, and `stored` those that it was scored on."""
        self._loaded = loaded
        self._stored = stored or loaded
        self._name = f"the run, as scored in {precision}" if stored else "the run, in fp32"
        self._was_rounded = stored is not None and precision != "fp32"
        self._answer_type = answer_type
        self._metric = metric
        self._settings = settings

    def own(self) -> Verdict:
        return Verdict(self._name, 1.0, self._score(self._stored.answers), None, True)

    def judge(self, name: str, runner: Runner, is_rough: bool = False) -> Verdict:
        inputs = list(map(as_input, self._loaded.examples))
        runner(inputs[:1])
        started = time.perf_counter()
        outputs = runner(inputs)
        per_second = len(inputs) / (time.perf_counter() - started)
        answers = [as_answer(output, self._settings["kind"], self._answer_type) for output in outputs]
        slack = _NEAR if is_rough or self._was_rounded else _ROUNDING
        agreement = float(self._same(answers, self._stored, slack).mean())
        return Verdict(name, agreement, self._score(answers), per_second, self._is_exact(answers, outputs))

    def has_lost_much(self, verdict: Verdict) -> bool:
        """Whether a quantized model changes many answers, and scores worse by more than the sample's luck explains."""
        own = self.own().score
        if own is None or verdict.score is None or verdict.agreement >= _LEAST_AGREEMENT:
            return False
        standard_error = 100 * math.sqrt((1 - verdict.agreement) / len(self._loaded.examples))  # of a paired gap
        return own - verdict.score > _STANDARD_ERRORS * standard_error

    def _same(self, answers: Sequence[Any], reference: Answers, slack: float) -> np.ndarray:
        if self._answer_type.continuous:
            tolerance = slack * self._settings["head"]["scale"]
            return np.isclose(np.array(answers), np.array(reference.answers), rtol=1e-6, atol=tolerance)
        return np.array([own == theirs for own, theirs in zip(answers, reference.answers, strict=True)])

    def _is_exact(self, answers: Sequence[Any], outputs: Sequence[Output]) -> bool:
        same = self._same(answers, self._loaded, _ROUNDING)
        if self._answer_type.continuous:
            return bool(same.all())
        errors = abs(np.array([output["probability"] for output in outputs]) - self._loaded.confidences)
        ties = math.ceil(_TIES * (len(same) - 1))
        return bool((~same).sum() <= ties and (errors[same] <= _ROUNDING).all())

    def _score(self, answers: Sequence[Any]) -> float | None:
        examples = self._loaded.examples
        is_labelled = all(example.trainable or example.gold for example in examples)
        return self._metric(answers, examples) if is_labelled else None


class Script:
    """The export's predict.py, as its user would import it."""

    def __init__(self, folder: Path) -> None:
        self._names = runpy.run_path(str(folder / "predict.py"))
        self._model = self._names["Model"](folder)
        self.settings: dict[str, Any] = self._model.settings

    def __call__(self, inputs: list[Any]) -> list[Output]:
        return self._names["predict"](self._model, inputs)

    def check_padding(self, hf_tokenizer: Any) -> None:
        """The script never pads, and a user's own code may."""
        texts = ["你好", "我们在这里等一个人，他还没有来"]
        batch, alone = (dict(hf_tokenizer(part, padding=True, return_tensors="np")) for part in (texts, texts[:1]))
        padded = self._model.network(batch)[0]
        expected = self._model.network(alone)[0]
        padded = padded[batch["attention_mask"][0] == 1] if padded.ndim == 2 else padded
        if not np.allclose(padded, expected, rtol=_ROUNDING, atol=_ROUNDING):
            raise UserError("The exported model's outputs change with padding, so nothing was written.")


def stock_pipeline(folder: Path, settings: dict[str, Any], batch_size: int = 1) -> Runner:
    """Called as the model card shows it."""
    import transformers

    kind = settings["kind"]
    pipeline = transformers.pipeline(pipeline_of(kind), str(folder), device="cpu", batch_size=batch_size)
    typed = dict(zip(pipeline.model.config.id2label.values(), settings["labels"], strict=False))

    def tag(texts: list[str]) -> list[Output]:
        found = pipeline(texts, aggregation_strategy="simple", stride=settings["max_length"] // 4)
        return [
            {
                "label": [[m["start"], m["end"], m["entity_group"], text[m["start"] : m["end"]]] for m in own],
                "probability": 0,
            }
            for text, own in zip(texts, found, strict=True)
        ]

    def output(ranked: list[dict[str, Any]]) -> Output:
        if kind == "regression":
            return {"label": ranked[0]["score"]}
        if kind == "classification":
            return {"label": typed[ranked[0]["label"]], "probability": ranked[0]["score"]}
        given = [one for one in ranked if one["score"] >= settings["threshold"]]
        least = min(one["score"] if one in given else 1 - one["score"] for one in ranked)
        return {"label": [typed[one["label"]] for one in given], "probability": least}

    def classify(inputs: list[Any]) -> list[Output]:
        texts = [one if isinstance(one, str) else {"text": one[0], "text_pair": one[1]} for one in inputs]
        return list(map(output, pipeline(texts, top_k=None, truncation=True)))

    return tag if kind == "tagging" else classify
