"""The whole analysis of one config, as plain values."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from clue_ft.reports.analysis import classes, examples, shortcuts, suspects
from clue_ft.reports.analysis.calibration import calibration
from clue_ft.reports.analysis.intervals import SliceScorer
from clue_ft.reports.analysis.slices import Slicer, seen_in_training, slices
from clue_ft.reports.analysis.subject import Absent, Subject, one_config
from clue_ft.results.challenges import challenge_names, read_challenge
from clue_ft.results.dev import DataAccess, label_names
from clue_ft.results.finished import DEV, PUBLIC
from clue_ft.utils.errors import MissingData, UserError, unknown

T = TypeVar("T")


class Analysis:
    """A part that is None has its reason in `absent`."""

    def __init__(
        self,
        subject: Subject,
        baseline: Subject | None = None,
        columns: Sequence[str] = (),
        functions: Mapping[str, Slicer] | None = None,
    ) -> None:
        self.subject = subject
        self.baseline = baseline
        self.absent: dict[str, str] = {}
        self.per_class = self._part("per_class", lambda: classes.per_class(subject))
        self.calibration = self._part("ece", lambda: calibration(subject))
        score = SliceScorer(subject, baseline)
        self.slices = {name: score(rows) for name, rows in slices(subject, columns, functions).items()}
        for name in challenge_names(subject.run):
            self.slices |= self._part(f"challenge: {name}", partial(self._challenge, name)) or {}
        learnt = self._part("n-grams", lambda: shortcuts.learnt_scores(subject))
        self.shortcuts = shortcuts.trivial_scores(subject) | (learnt or {})
        self.fixed = self._part("fixed", lambda: examples.gained(subject, self._other))
        self.broken = self._part("broken", lambda: examples.gained(self._other, subject))
        found = self._part("suspects", lambda: suspects.find_suspects(subject))
        self.suspects = None if found is None else [suspects.described(subject, suspect) for suspect in found]
        self._suspects = found or []
        self.conflicts = None if found is None else suspects.find_conflicts(subject)

    @cached_property
    def confusion(self) -> classes.Confusion | None:
        return self._part("confusion", lambda: classes.confusion(self.subject))

    @cached_property
    def shown_suspects(self) -> examples.Rows:
        """For a person to read, where `suspects` is for a program."""
        return [
            self.subject.shown(row, suggested, key="suggested") | {"label_probability": probability}
            for row, suggested, probability in self._suspects
        ]

    @cached_property
    def errors(self) -> examples.Rows:
        return examples.worst_errors(self.subject)

    @cached_property
    def label_names(self) -> dict[str, str]:
        return label_names(self.subject.run, self.subject.access.data_dir)

    @property
    def caveats(self) -> list[str]:
        run, split = self.subject.run, self.subject.split
        found = [*run.caveats, *([f"{PUBLIC}: {run.public_caveat}"] if split == PUBLIC and run.public_caveat else [])]
        if not run.has_builtin_metric:
            found.append(f"scores are by {self.subject.metric_name}, since {run.result.metric} needs its code")
        if split == DEV and run.search_size:
            found.append(f"dev also chose among {run.search_size} trials of tune")
        with suppress(UserError):  # a damaged log
            if split == DEV and sum("dev" in entry for entry in run.folder.log()) > 1:
                found.append("dev also chose the checkpoint")
        return found

    def as_json(self) -> dict[str, Any]:
        subject, calibrated = self.subject, self.calibration

        def ids(rows: examples.Rows | None) -> list[Any] | None:
            return None if rows is None else [row["id"] for row in rows]

        return {
            "task": subject.run.task,
            "split": subject.split,
            "metric": subject.metric_name,
            "runs": [str(part.folder.path) for run in subject.runs for part in run.parts],
            "per_class": self.per_class,
            "ece": calibrated and calibrated.ece,
            "reliability": calibrated and calibrated.reliability,
            "coverage": calibrated and calibrated.coverage,
            "slices": self.slices,
            "shortcuts": self.shortcuts,
            "fixed": ids(self.fixed),
            "broken": ids(self.broken),
            "suspects": self.suspects,
            "conflicts": self.conflicts and [[subject.examples[row].id for row in rows] for rows in self.conflicts],
            "caveats": self.caveats,
            "absent": self.absent,
        }

    @property
    def _other(self) -> Subject:
        if self.baseline is None:
            raise Absent("Name a run to compare with, in --against.")
        return self.baseline

    def _part(self, name: str, make: Callable[[], T]) -> T | None:
        try:
            return make()
        except (Absent, MissingData) as reason:
            self.absent[name] = str(reason)
            return None

    def _challenge(self, name: str) -> dict[str, dict[str, float | None]]:
        subject = _on_challenge(self.subject, name)
        other = self._part(
            f"baseline's challenge: {name}", lambda: self.baseline and _on_challenge(self.baseline, name)
        )
        is_same_set = other is not None and other.examples == subject.examples
        score = SliceScorer(subject, other if is_same_set else None)
        scored = {f"challenge: {name}": score(np.arange(len(subject.examples)))}
        is_seen = seen_in_training(subject)
        if is_seen.all():
            return {f"challenge: {name}, leaked": score(np.flatnonzero(is_seen))}
        return scored | ({f"challenge: {name}, unseen": score(np.flatnonzero(~is_seen))} if is_seen.any() else {})


def open_subjects(
    paths: Sequence[Path], against: Sequence[Path], split: str, access: DataAccess
) -> tuple[Subject, Subject | None]:
    """The config at `paths`, and any at `against`."""
    if split not in (DEV, PUBLIC):
        raise unknown("labelled split", split, (DEV, PUBLIC))
    runs = one_config(paths, split, access.data_dir)
    if not against:
        return Subject.of(runs, split, access), None
    others = one_config(against, split, access.data_dir)
    if (runs[0].task, runs[0].fingerprint(split)) != (others[0].task, others[0].fingerprint(split)):
        raise UserError(f"The two were scored on different {split} sets, so their answers cannot be paired.")
    if runs[0].leak_on(split) != others[0].leak_on(split):
        raise UserError(f"One of the two has seen more of {split} than the other, so its score is inflated.")
    subject = Subject.of(runs, split, access)
    return subject, subject.beside(others)


def _on_challenge(subject: Subject, name: str) -> Subject:
    read = [read_challenge(run, name, subject.access) for run in subject.runs]
    if any(examples != read[0][0] for examples, _ in read):
        raise Absent(f"The seeds were scored on different files. Name it again with --challenge {name}=FILE.")
    return Subject(subject.runs, name, read[0][0], [scores for _, scores in read], subject.access)
