"""The content of result.json: the score, what it should be read against, and reasons to doubt it."""

import platform
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import torch

from clue_ft import __version__
from clue_ft.config import Config, TaskConfig
from clue_ft.data.examples import BlankExample, TaggedExample, texts
from clue_ft.data.splits import Split, sample
from clue_ft.encoders.tokenizer import Tokenizer
from clue_ft.run_folder import FORMAT
from clue_ft.scoring.baselines import TAGGERS, majority_score, only_answer
from clue_ft.scoring.metrics import measure
from clue_ft.training.checkpoints import Progress
from clue_ft.training.evaluation import Evaluation
from clue_ft.training.predictor import Predictor

_FEW_UPDATES = 100
_MANY_UNKNOWN_TOKENS = 0.05


def build_result(
    config: Config,
    splits: dict[str, Split],
    evaluations: dict[str, Evaluation],
    progress: Progress,
    predictor: Predictor,
) -> dict[str, Any]:
    task, world, dev = config.task, predictor.world, evaluations.get("dev")
    majority = majority_score(splits["dev"].examples) if dev else None
    unknown_share = _unknown_share(next(iter(splits.values())), predictor.head.tokenizer)
    result = {
        "format": FORMAT,
        "task": task.name,
        "model": config.model.name,
        "num_layers": config.model.num_layers,
        "head": config.head["name"],
        "seed": config.seed,
        "metric": task.metric,
        "score": dev.metrics[task.metric] if dev else None,
        "dev": dev.metrics if dev else {},
        "test_public": evaluations["test_public"].metrics if "test_public" in evaluations else {},
        "majority": majority,
        "baselines": _baselines(task, splits) if dev else {},
        "published": _published(config),
        "predicted": dict(Counter(map(str, dev.answers)).most_common()) if dev and majority is not None else None,
        "decoder": None,
        "test_version": config.data.test_version,
        "data": {name: _describe(split) for name, split in splits.items()},
        "unknown_token_share": unknown_share,
        "steps": progress.step,
        "best_step": progress.best_step,
        "train_seconds": round(progress.seconds, 1),
        "tokens_per_second": round(progress.tokens / progress.seconds, 1) if progress.seconds else None,
        "device": torch.cuda.get_device_name(world.device) if world.device.type == "cuda" else "cpu",
        "processes": world.size,
        "precision": world.precision,
        "unpadded": predictor.encoder.unpadded,
        "versions": {"clue_ft": __version__, "python": platform.python_version()}
        | {name: version(name) for name in ("torch", "transformers", "tokenizers", "accelerate")},
        "warnings": list(_warnings(dev, majority, progress, unknown_share)),
    }
    if dev and isinstance(splits["dev"].examples[0], BlankExample):
        result["decoder"] = "argmax" if dev.scores.groups is None else "optimal assignment"
    return result


def _describe(split: Split) -> dict[str, Any]:
    return {
        "source": split.source,
        "examples": len(split.examples),
        "fingerprint": split.fingerprint,
        "unofficial": split.unofficial,
        "repairs": split.repairs,
    }


def _baselines(task: TaskConfig, splits: dict[str, Split]) -> dict[str, float]:
    train = [e for e in splits["train"].examples if isinstance(e, TaggedExample)] if "train" in splits else []
    dev, scores = splits["dev"].examples, {}
    for name in task.baselines:
        tag = TAGGERS[name](train)
        scores[name] = measure([tag(texts(example)[0]) for example in dev], dev)[task.metric]
    return scores


def _published(config: Config) -> dict[str, Any] | None:
    """This model's published score, or else BERT-base's."""
    figures = config.task.published
    model = config.model.name if config.model.name in figures else "bert-base"
    return (
        {"model": model, "score": figures[model], "source": config.task.published_source} if model in figures else None
    )


def _unknown_share(split: Split, tokenizer: Tokenizer) -> float:
    return tokenizer.unknown_share([text for example in sample(split.examples, 500) for text in texts(example)])


def _warnings(dev: Evaluation | None, majority: float | None, progress: Progress, unknown: float) -> Iterator[str]:
    if dev and majority is not None:
        if (answer := only_answer(dev.answers)) is not None:
            yield f"The model predicts one class, {answer!r}, for all of dev, so its score shows no learning."
        elif dev.metrics["accuracy"] <= majority:
            yield "The dev score is no better than the majority baseline."
    elif dev and only_answer(dev.answers) == ():
        yield "The model marks nothing in all of dev, so it has not learnt."
    if 0 < progress.step < _FEW_UPDATES:
        yield f"Training stopped at update {progress.step}. Scores after so few updates vary widely with the seed."
    if progress.skipped_updates:
        yield f"{progress.skipped_updates} updates were skipped, since their gradient was not finite."
    if unknown > _MANY_UNKNOWN_TOKENS:
        yield f"{unknown:.0%} of the tokens are unknown to the vocabulary. Check the model and model.lower_case."
