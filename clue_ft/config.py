"""The typed schema that conf/ fills. docs/configuration.md explains each key.

A run's name hashes the settings that differ from the defaults here, so a new key leaves old runs' names alone.
For the same reason a default here must never change: set another value in conf/ instead.
"""

import math
import re
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, cast

import yaml
from omegaconf import MISSING, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from clue_ft.errors import UserError, first_line, unknown

Schema = TypeVar("Schema")

_SAFE_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # the C one keeps `check` quick

SELECTIONS = ("best", "ensemble")
PATH_KEYS = (
    "output_dir",
    "data.dir",
    "data.train_file",
    "data.dev_file",
    "data.test_file",
    "data.test_public_file",
    "model.path",
    "train.teacher",
    "submit.output",
)
LIST_KEYS = ("task.labels", "head.words", "data.columns.options")
AUTO = "auto"  # the reader, metric and head of a task that is known only from its training file


@dataclass
class Source:
    """Where a task's data is published."""

    archive: str = ""  # the name of the official zip, without its ending, or of the folder; none for a user's own data
    folder: str | None = None  # this task's, where an archive holds several tasks
    sha256: str | None = None  # set where the zip can be downloaded
    origin: str | None = None  # where to get the data that cannot
    mirror_md5: str | None = None  # set where PaddleNLP mirrors the zip
    hub_config: str | None = None  # set where the hub's clue/clue can stand in for the zip


@dataclass
class TestSet:
    """An official test file, and enough facts to know it again without having it."""

    versions: list[str] = MISSING
    file: str = MISSING
    submission: str = MISSING
    rows: int | None = None
    fingerprint: str | None = None
    ids: str | None = None  # digest of the ids: in file order for rows, sorted for keys
    first_id: str | None = None  # the lowest
    groups: int | None = None  # lines of the file, for ChID, whose rows and fingerprint are not published


@dataclass
class TaskConfig:
    name: str = MISSING
    benchmark: str = "clue"
    source: Source = field(default_factory=Source)
    train: list[str] = field(default_factory=list)
    dev: list[str] = field(default_factory=list)  # without any, a part of train is held out
    test_public: list[str] = field(default_factory=list)  # a test set whose labels are published
    splits: dict[str, str] = field(default_factory=dict)  # a value of data.split -> what {split} is in a file's name
    rows: dict[str, int] = field(default_factory=dict)  # official labelled examples, as `dev` or `dev_<data.split>`
    tests: list[TestSet] = field(default_factory=list)
    reader: str = MISSING
    fields: dict[str, list[str]] = field(default_factory=dict)  # what the reader needs -> names it may have in a file
    slices: dict[str, str] = field(default_factory=dict)  # what a report splits dev by -> its field in a file
    labels: list[str] = field(default_factory=list)
    answer: str = "label"  # what a submission holds: label, option, blank, text, number or mentions
    answer_key: str = "label"  # in a submission's row
    text_ids: bool = False  # whether a submission writes its ids in quotes
    typed_as: str | None = None  # how a user's file writes answers: labels as json; options by letter, number or text
    metric: str = "accuracy"
    baselines: list[str] = field(default_factory=list)  # of scoring/baselines.py, scored on dev beside the model
    heads: dict[str, Any] = field(default_factory=dict)  # a head's name -> its settings for this task
    stale_names: list[str] = field(default_factory=list)
    published: dict[str, float] = field(default_factory=dict)  # model -> dev score
    published_source: str = ""

    def test_set(self, version: str) -> TestSet:
        for test in self.tests:
            if version in test.versions:
                return test
        raise unknown(f"{self.name} test version", version, [v for test in self.tests for v in test.versions])

    def split_name(self, asked: str | None) -> str | None:
        """Which of its several training sets is meant, by default the first."""
        if asked is not None and not self.splits:
            raise UserError(f"{self.name} has one training set, so leave data.split out.")
        if asked is not None and asked not in self.splits:
            raise unknown("data.split", asked, self.splits)
        return asked or next(iter(self.splits), None)

    def files(self, part: str, split: str | None = None) -> list[str]:
        """The names of the files of train, dev or test_public."""
        filler = self.splits.get(self.split_name(split) or "", "")
        return [name.replace("{split}", filler) for name in getattr(self, part)]


@dataclass
class ModelConfig:
    name: str = MISSING
    path: str = MISSING
    revision: str | None = None
    lower_case: bool | None = None
    words: bool | None = None
    num_layers: int | None = None
    dropout: float | None = None
    trust_remote_code: bool = False


@dataclass
class Columns:
    """Which column of a table, or field of a record, holds what. A number counts columns from 1."""

    id: str | None = None
    text: str | None = None
    pair: str | None = None
    label: str | None = None
    context: str | None = None
    question: str | None = None
    options: list[str] | None = None


@dataclass
class DataConfig:
    dir: str | None = None
    train_file: str | None = None
    dev_file: str | None = None
    test_file: str | None = None
    test_public_file: str | None = None
    columns: Columns = field(default_factory=Columns)
    split: str | None = None
    holdout: float = 0.1
    test_version: str = "1.1"
    max_length: int = 128
    to_simplified: bool = False
    limit_train: int | None = None
    limit_dev: int | None = None
    limit_test: int | None = None
    limit_test_public: int | None = None


@dataclass
class TrainConfig:
    epochs: float = 3
    max_steps: int | None = None
    lr: float = 3e-5
    batch_size: int = 32
    warmup: float = 0.1
    weight_decay: float = 0.01
    adam_epsilon: float = 1e-8
    bias_correction: bool = True
    max_grad_norm: float = 1.0
    precision: str = "auto"
    unpad: bool = True
    compile: bool = False
    activation_checkpointing: bool = False
    eval_every: int | None = None
    min_evaluations: int = 1
    patience: int | None = None
    max_tokens: int | None = None
    processes: int | None = None
    log_every: int = 10
    save_every: int = 500
    layer_decay: float = 1.0
    label_smoothing: float = 0.0
    fgm: float = 0.0
    rdrop: float = 0.0
    ema: float = 0.0
    lora: int = 0
    teacher: str | None = None
    teacher_weight: float = 0.5
    temperature: float = 2.0
    tapt: float = 0.0
    tapt_lr: float = 1e-4
    transfer: str | None = None


@dataclass
class TrackerConfig:
    name: str = "none"
    project: str | None = None
    group: str | None = None


@dataclass
class SubmitConfig:
    """With a board set, the command ends by packing its runs into a zip."""

    board: str | None = None
    output: str | None = None
    unofficial: bool = False
    select: str = "best"


@dataclass
class SweepConfig:
    keep_weights: int | None = None
    grid: dict[str, Any] = field(default_factory=dict)  # task -> key -> the values to sweep for that task alone


@dataclass
class TuneConfig:
    trials: int = 20
    space: dict[str, Any] = field(default_factory=dict)  # key -> values in Hydra's sweep syntax
    prune: bool = True
    storage: str | None = None
    name: str | None = None


@dataclass
class Config:
    task: TaskConfig = field(default_factory=TaskConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    head: dict[str, Any] = field(default_factory=dict)  # its name, and the arguments of its class
    data: DataConfig = field(default_factory=DataConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    tracker: TrackerConfig = field(default_factory=TrackerConfig)
    submit: SubmitConfig = field(default_factory=SubmitConfig)
    sweep: SweepConfig = field(default_factory=SweepConfig)
    tune: TuneConfig = field(default_factory=TuneConfig)
    per_task: dict[str, Any] = field(default_factory=dict)  # task -> settings that override the rest, in a sweep
    seed: int = 42
    output_dir: str = "outputs"


@dataclass
class Board:
    name: str = MISSING
    test_version: str = MISSING
    tasks: list[str] = MISSING
    optional: list[str] = field(default_factory=list)  # accepted in a zip, left out of the mean
    splits: list[str] = field(default_factory=list)  # it takes a file for each of these values of data.split
    by_split: str | None = None  # the board that takes the same tasks in that way
    untrained: bool = False  # it takes zero-shot predictions only
    note: str | None = None


@dataclass
class PublishedRow:
    model: str = MISSING
    split: str = MISSING
    source: str = MISSING
    scores: dict[str, float] = MISSING  # by task
    boards: dict[str, float] = field(default_factory=dict)  # a mean that was published for a whole board


@dataclass
class Published:
    rows: list[PublishedRow] = MISSING


_RANGES: dict[str, tuple[float, float]] = {
    "seed": (0, 2**32 - 1),
    "model.num_layers": (1, math.inf),
    "model.dropout": (0, 0.99),
    "data.max_length": (8, math.inf),
    **{f"train.{key}": (0, 1) for key in ("warmup", "layer_decay", "label_smoothing", "ema", "teacher_weight")},
    **{f"train.{key}": (0, math.inf) for key in ("fgm", "rdrop", "lora", "tapt", "tapt_lr")},
    "train.temperature": (0.01, math.inf),
    "train.min_evaluations": (1, math.inf),
    "sweep.keep_weights": (0, math.inf),
    "tune.trials": (1, math.inf),
    **{f"data.limit_{split}": (0, math.inf) for split in ("train", "dev", "test", "test_public")},
    "data.holdout": (0.001, 0.9),
    **{
        f"train.{key}": (0, math.inf)
        for key in ("epochs", "max_steps", "lr", "weight_decay", "adam_epsilon", "max_grad_norm")
    },
    **{
        f"train.{key}": (1, math.inf)
        for key in ("batch_size", "eval_every", "patience", "max_tokens", "processes", "log_every", "save_every")
    },
}
_METRICS = {  # by task.answer; any other has accuracy
    "text": ("em", "f1"),
    "number": ("pearson", "spearman"),
    "mentions": ("f1", "macro_f1", "precision", "recall"),
}
_CHOICES = {
    "train.precision": ("auto", "fp32", "bf16", "fp16"),
    "tracker.name": ("none", "wandb", "tensorboard"),
    "submit.select": SELECTIONS,
}


def flatten(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """{'train': {'lr': 1}} -> {'train.lr': 1}"""
    flat = {}
    for key, value in values.items():
        flat.update(flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value})
    return flat


def validate(config: Config) -> None:
    values = flatten(asdict(config))
    for key, (low, high) in _RANGES.items():
        value = values[key]
        if value is not None and not (low <= value <= high and math.isfinite(value)):
            allowed = f"at least {low}" if high == math.inf else f"between {low} and {high}"
            raise UserError(f"{key}={value} is out of range: it must be {allowed}.")
    metrics = _METRICS.get("text" if config.task.reader == "squad" else config.task.answer, ("accuracy",))
    for key, choices in (_CHOICES | {"task.metric": metrics}).items():
        if values[key] not in choices:
            raise unknown(key, values[key], choices)
    config.task.test_set(config.data.test_version)
    config.task.split_name(config.data.split)
    if config.train.label_smoothing and config.task.answer == "number":
        raise UserError(f"{config.task.name} has numbers for answers, which train.label_smoothing cannot spread.")
    if config.train.rdrop and config.model.dropout == 0:
        raise UserError("train.rdrop compares two draws of dropout, so model.dropout cannot be 0.")


def to_yaml(config: Config) -> str:
    return yaml.safe_dump(asdict(config), allow_unicode=True, sort_keys=False)


def _read_yaml(path: Path) -> dict[str, Any]:
    """Nothing in the file is interpolated or run."""
    try:
        values = yaml.load(path.read_text(encoding="utf-8"), _SAFE_LOADER)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise UserError(f"Cannot read {path}: {first_line(error)}") from error
    if not isinstance(values, dict):
        raise UserError(f"Cannot read {path}: it holds no settings.")
    return values


def from_yaml(schema: type[Schema], path: Path, section: str | None = None) -> Schema:
    values = _read_yaml(path)
    try:
        literal = as_literal(values[section] if section else values)
        return cast(Schema, OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), literal)))
    except (ValueError, OmegaConfBaseException) as error:
        raise UserError(f"Cannot read {path}: {first_line(error)}") from error


def read_flat(path: Path) -> dict[str, Any]:
    """A saved config, unchecked. A study's configs share most of their sections, so each is parsed once."""
    try:
        sections = re.split(r"^(?=\w+:)", path.read_text(encoding="utf-8"), flags=re.MULTILINE)
        return {key: value for section in sections for key, value in _flat_section(section).items()}
    except (OSError, ValueError, AttributeError, yaml.YAMLError):  # damaged, or edited into another layout
        return flatten(_read_yaml(path))


@lru_cache(maxsize=1024)
def _flat_section(text: str) -> dict[str, Any]:
    return flatten(yaml.load(text, _SAFE_LOADER) or {})


def as_literal(value: Any) -> Any:
    """Keeps OmegaConf from reading ${...} in text as an interpolation, and ??? as a missing value."""
    if value == MISSING:
        return "?${oc.decode:'\"?\"'}?"
    if isinstance(value, dict):
        return {key: as_literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_literal(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
