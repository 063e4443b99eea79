"""The tasks that a run's trainer draws from: its own, its unlabelled text, and the auxiliary ones."""

from collections.abc import Callable, Sequence

from clue_ft.answers.registry import answer_type_of
from clue_ft.config.schema import UNLABELED, Config
from clue_ft.data.examples import Example
from clue_ft.data.reserve import divide_dev
from clue_ft.methods.registry import methods_without_labels
from clue_ft.pipeline.inputs import Inputs, TaskInputs
from clue_ft.pipeline.other_tasks import about_auxiliary, serving
from clue_ft.pipeline.parts import Parts
from clue_ft.training.hooks import Transform, compose_samples
from clue_ft.training.predictor import Evaluator, Predictor
from clue_ft.training.sampling import BatchSampler
from clue_ft.training.task import TrainingTask

Observer = Callable[[Transform], Transform]  # wraps a transform, to see what it makes


def show_examples(config: Config, parts: Parts, predictors: dict[str, Predictor]) -> Sequence[Example]:
    """Let each head observe its training examples. Returns those that the own head's prompts will show."""
    for name, other in parts.auxiliary.items():
        with about_auxiliary(name):
            predictors[name].head.observe(other.examples, config.seed)
    return predictors[config.task.name].head.observe(parts.examples, config.seed)


def training_tasks(
    config: Config,
    inputs: Inputs,
    parts: Parts,
    predictors: dict[str, Predictor],
    observing: Observer = lambda transform: transform,
) -> list[TrainingTask]:
    """The run's own comes first. Call `show_examples` before."""
    own = predictors[config.task.name]
    tasks = [_task(config, inputs, parts, own, observing)]
    if UNLABELED in inputs.splits and inputs.head_traits.predicts:
        sampler = BatchSampler(own.head, inputs.splits[UNLABELED].examples, config.train.batch_size, config.seed)
        tasks.append(TrainingTask(UNLABELED, own, sampler, methods_without_labels(config.train)))
    for name, other in inputs.auxiliary.items():
        with about_auxiliary(name):
            tasks.append(
                _task(serving(config, other.config), other, parts.auxiliary[name], predictors[name], observing)
            )
    return tasks


def _task(config: Config, inputs: TaskInputs, parts: Parts, predictor: Predictor, observing: Observer) -> TrainingTask:
    head, methods, splits = predictor.head, parts.components.methods, inputs.splits
    dev = None
    if "dev" in splits:
        choosing = [splits["dev"].examples[row] for row in divide_dev(config, splits["dev"], splits.get("train"))[0]]
        dev = Evaluator(choosing, predictor, answer_type_of(config.task), parts.metrics)
    head.counts.clear()
    transform = observing(parts.transform) if parts.transform else None
    sample = compose_samples(methods, parts.examples, config.seed, predictor.distributed)
    sampler = BatchSampler(head, parts.examples, config.train.batch_size, config.seed, transform, sample)
    if "train" in splits:
        splits["train"].repairs.update(head.counts)
    return TrainingTask(config.task.name, predictor, sampler, methods, dev)
