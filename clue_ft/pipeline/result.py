"""The content of result.json: the score, what it should be read against, and reasons to doubt it."""

import platform
import re
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version
from itertools import pairwise

import torch

from clue_ft.answers.base import AnswerType
from clue_ft.answers.baselines import TAGGERS, majority_score, only_answer
from clue_ft.answers.metrics.base import Metric
from clue_ft.answers.registry import answer_type_of
from clue_ft.backbones.checkpoint import HEAD_WEIGHTS
from clue_ft.backbones.linear import matmul_library
from clue_ft.backbones.tokenizer import Tokenizer
from clue_ft.config.schema import Config, TaskConfig
from clue_ft.data.splits import Split, sample
from clue_ft.heads.base import Head
from clue_ft.pipeline.head_choice import head_name
from clue_ft.pipeline.inputs import Inputs
from clue_ft.pipeline.leaks import TrainingRecord
from clue_ft.plugins.traits import traits_of
from clue_ft.results.result import AuxiliaryRecord, PublishedScore, Result, SplitRecord
from clue_ft.training.checkpoints import TrainerProgress
from clue_ft.training.predictor import Evaluation, Predictor
from clue_ft.training.trainer import Trainer
from clue_ft.utils.version import __version__

_FEW_UPDATES = 100
_MANY_UNKNOWN_TOKENS = 0.05
_SAMPLE = 500  # examples that are tokenized again
_TASK_CLASS = re.compile("Classification|QuestionAnswering|MultipleChoice")  # of `transformers`, with a trained head


def build_result(
    config: Config,
    inputs: Inputs,
    metrics: dict[str, Metric],
    evaluations: dict[str, Evaluation],
    progress: TrainerProgress,
    predictor: Predictor,
) -> Result:
    task, splits = config.task, inputs.splits
    head, distributed = predictor.head, predictor.distributed
    answer_type = answer_type_of(task)
    dev = evaluations.get("dev")
    majority = majority_score(answer_type, splits["dev"].examples) if dev else None
    unknown_share = _unknown_share(next(iter(splits.values())), head.tokenizer)
    on_gpu = distributed.device.type == "cuda"
    libraries = {name: version(name) for name in ("torch", "transformers", "tokenizers", "accelerate")}
    result = Result(
        task=task.name,
        model=config.model.name,
        num_layers=config.model.num_layers,
        head=head_name(config),
        head_traits=traits_of(head),
        variant=config.variant,
        seed=config.seed,
        metric=task.metric,
        score=dev.metrics[task.metric] if dev else None,
        dev=dev.metrics if dev else {},
        test_public=evaluations["test_public"].metrics if "test_public" in evaluations else {},
        majority=majority,
        baselines=_baselines(task, splits, metrics[task.metric]) if dev else {},
        published=_published(config),
        predicted=dict(Counter(map(str, dev.answers)).most_common()) if dev and majority is not None else None,
        warnings=[
            *_warnings(answer_type, dev, majority, progress, unknown_share),
            *_head_warnings(head, inputs, progress.step),
        ],
        test_version=config.data.test_version,
        data={name: _describe(split) for name, split in splits.items()},
        unknown_token_share=unknown_share,
        steps=progress.step,
        best_step=progress.best_step,
        train_seconds=round(progress.seconds, 1),
        tokens_per_second=round(progress.tokens / progress.seconds, 1) if progress.seconds else None,
        device=torch.cuda.get_device_name(distributed.device) if on_gpu else distributed.device.type,
        processes=distributed.world_size,
        state_per_process=progress.differs_by_process,
        precision=distributed.precision,
        matmul_library=matmul_library(distributed.device, distributed.precision),
        unpadded=predictor.model.backbone.unpadded,
        versions={"clue_ft": __version__, "python": platform.python_version()} | libraries,
        model_fingerprint=inputs.fingerprints["model"],
        model_code=inputs.model_code,
        generation_fingerprint=inputs.generation,
        teacher_fingerprint=inputs.fingerprints.get("teacher"),
        plugins={key: plugin.fingerprint for key, plugin in inputs.plugins.items()},
    )
    if dev and splits["dev"].examples[0].decoded_with is not None:
        result.decoder = "argmax" if dev.scores.groups is None else "optimal assignment"
    return result


def auxiliary_records(inputs: Inputs, trainer: Trainer, record: TrainingRecord) -> dict[str, AuxiliaryRecord]:
    records = {}
    for name, other in inputs.auxiliary.items():
        dev = trainer.progress.auxiliary.get(name, {})
        records[name] = AuxiliaryRecord(
            metric=other.config.task.metric,
            score=dev.get(other.config.task.metric),
            dev=dev,
            updates=trainer.drawn[name],
            head=head_name(other.config),
            fingerprint=other.fingerprint,
            data={part: _describe(split) for part, split in other.splits.items()},
            dev_in_train=record.leaks(other).get("dev"),
        )
    return records


def _describe(split: Split) -> SplitRecord:
    return SplitRecord(
        source=split.source,
        examples=len(split.examples),
        fingerprint=split.fingerprint,
        unofficial=split.unofficial,
        repairs=split.repairs,
        fold_of=split.fold_of,
    )


def _baselines(task: TaskConfig, splits: dict[str, Split], metric: Metric) -> dict[str, float]:
    train = splits["train"].examples if "train" in splits else []
    dev, scores = splits["dev"].examples, {}
    for name in task.baselines:
        tag = TAGGERS[name](train)
        scores[name] = metric([tag(example.texts[0]) for example in dev], dev)
    return scores


def _published(config: Config) -> PublishedScore | None:
    """This model's published score, or else BERT-base's."""
    figures = config.task.published
    model = config.model.name if config.model.name in figures else "bert-base"
    return PublishedScore(model, figures[model], config.task.published_source) if model in figures else None


def _unknown_share(split: Split, tokenizer: Tokenizer) -> float:
    return tokenizer.unknown_share([text for example in sample(split.examples, _SAMPLE) for text in example.texts])


def _came_trained(head: Head, inputs: Inputs) -> bool:
    architectures = str(head.backbone.config.architectures)
    return (inputs.checkpoint / HEAD_WEIGHTS).is_file() or bool(_TASK_CLASS.search(architectures))


def _head_warnings(head: Head, inputs: Inputs, updates: int) -> Iterator[str]:
    traits = traits_of(head)
    if not (updates or traits.zero_shot or traits.needs or _came_trained(head, inputs)):
        others = "head=likelihood and head=generate" if head.backbone.is_decoder else "head=prompt and head=cloze"
        yield f"Nothing was trained, so the head's weights are random. Only {others} work without training."
    if dev := inputs.splits.get("dev"):
        yield from head._doubts(sample(dev.examples, _SAMPLE))


def _warnings(
    answer_type: AnswerType, dev: Evaluation | None, majority: float | None, progress: TrainerProgress, unknown: float
) -> Iterator[str]:
    if dev and majority is not None:
        if (answer := only_answer(dev.answers)) is not None:
            yield f"The model predicts one class, {answer!r}, for all of dev, so its score shows no learning."
        elif dev.metrics["accuracy"] <= majority:
            yield "The dev score is no better than the majority baseline."
    elif dev and len(dev.answers) > 1 and set(dev.answers) == {answer_type.empty}:
        yield "The model marks nothing in all of dev, so it has not learnt."
    if 0 < progress.step < _FEW_UPDATES:
        yield f"Training ended after update {progress.step}. Scores after so few updates vary widely with the seed."
    for (_, before), (step, after) in pairwise(progress.precisions):
        yield f"It trained in {before} until update {step}, and resumed in {after} on a device without that."
    if progress.differs_by_process:
        yield "A method kept another state in each process, so the result may depend on train.processes."
    if progress.skipped_updates:
        yield f"{progress.skipped_updates} updates were skipped, since their gradient was not finite."
    if unknown > _MANY_UNKNOWN_TOKENS:
        yield f"{unknown:.0%} of the tokens are unknown to the vocabulary. Check the model and model.lower_case."
