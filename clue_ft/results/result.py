"""The record of a finished run, result.json. docs/runs.md describes its fields for users."""

import json
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from clue_ft.data.leaks import Leak
from clue_ft.plugins.traits import HeadTraits
from clue_ft.results.folder import FORMAT, RunFolder
from clue_ft.results.migrations import upgrade_result
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import write_json


@dataclass(kw_only=True)
class SplitRecord:
    source: str = ""
    examples: int = 0
    fingerprint: str | None = None
    unofficial: str | None  # why it is not the official split in full
    repairs: dict[str, int] = field(default_factory=dict)
    fold_of: str | None = None  # the fingerprint of the set that was cut into folds


@dataclass(kw_only=True)
class AuxiliaryRecord:
    """A task that trained beside the run's own. Its scores are those of the weights that the run kept."""

    metric: str
    score: float | None
    dev: dict[str, float]
    updates: int
    head: str
    fingerprint: str  # of its data, settings and plug-ins
    data: dict[str, SplitRecord]
    dev_in_train: Leak | None


@dataclass
class PublishedScore:
    model: str
    score: float
    source: str


@dataclass(kw_only=True)
class Result:
    """A field with a default may be absent from the file."""

    format: int = FORMAT
    task: str
    model: str
    num_layers: int | None
    head: str  # a built-in head's name, or the import path of a user's
    head_traits: HeadTraits
    variant: str | None = None
    seed: int

    metric: str
    score: FiniteFloat | None
    dev: dict[str, float]
    choosing_score: float | None = None  # with `data.reserve`, the score on the part of dev that chose the checkpoint
    test_public: dict[str, float] = field(default_factory=dict)
    majority: FiniteFloat | None
    baselines: dict[str, float] = field(default_factory=dict)
    published: PublishedScore | None = None
    predicted: dict[str, int] | None = None  # how often each class was predicted on dev
    decoder: str | None = None  # how blanks were filled
    decoding: dict[str, float] = field(default_factory=dict)  # what dev chose, such as a threshold
    chosen_by: str | None = None  # for a final fit, the run whose dev set chose that and where to stop
    warnings: list[str]

    test_version: str = ""
    data: dict[str, SplitRecord]
    dev_in_train: Leak | None = None
    test_public_in_train: Leak | None = None
    test_public_in_dev: Leak | None = None
    unlabeled_in: dict[str, int] = field(default_factory=dict)  # by split, the examples that were unlabelled text too
    auxiliary: dict[str, AuxiliaryRecord] = field(default_factory=dict)
    other_tasks: list[str] = field(default_factory=list)  # learnt beside its own, before it, or through a teacher
    unknown_token_share: float = 0.0

    steps: int
    unlabeled_updates: int = 0
    best_step: int | None = None
    seconds: float = 0.0
    train_seconds: float = 0.0
    tokens_per_second: float | None = None
    device: str = "cpu"
    processes: int = 1
    state_per_process: bool = False  # whether a method kept another state in each
    precision: str = "fp32"
    matmul_library: str | None = None
    unpadded: bool = False
    versions: dict[str, str] = field(default_factory=dict)

    model_fingerprint: str
    model_code: str | None = None
    generation_fingerprint: str | None = None
    teacher_fingerprint: str | None = None
    plugins: dict[str, str] = field(default_factory=dict)  # the fingerprint of each one's code, by its key
    sources: dict[str, str | None] = field(default_factory=dict)


def read_result(folder: RunFolder) -> Result:
    """Read and check a result.json of any release."""
    try:
        result = _adapter().validate_json(json.dumps(upgrade_result(folder.result())), strict=True)
    except ValidationError as error:
        raise _damaged(folder, error.errors()[0]["loc"][0]) from None
    if result.score is not None and "dev" not in result.data:
        raise _damaged(folder, "data")
    return result


def write_result(folder: RunFolder, result: Result) -> None:
    write_json(folder.result_file, asdict(result))


@cache
def _adapter() -> TypeAdapter[Result]:
    return TypeAdapter(Result)


def _damaged(folder: RunFolder, key: Any) -> UserError:
    return UserError(f"{folder.result_file} lacks a valid {key!r}. Delete it and run the run's command again.")
