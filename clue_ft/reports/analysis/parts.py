"""An analysis as titled tables, which the terminal, Markdown, LaTeX and the HTML page all show."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from clue_ft.reports.analysis.analysis import Analysis
from clue_ft.reports.analysis.calibration import BINS
from clue_ft.reports.table import counted

_EXAMPLES_SHOWN = 10
_COVERAGES_SHOWN = (100, 90, 75, 50, 25)
_TITLES = {"per_class": "Per class", "ece": "Calibration", "fixed": "Fixed and broken", "suspects": "Suspect labels"}


class Part(NamedTuple):
    title: str
    rows: list[dict[str, str]]  # by heading. Empty if only the note is to be shown.
    note: str = ""


def heading(analysis: Analysis) -> str:
    subject = analysis.subject
    run = subject.run
    variant = f", variant {run.variant}" if run.variant else ""
    folds = ", out of fold" if run.config["data.folds"] and subject.split == "dev" else ""
    size = f"{len(subject.examples):,} {subject.split} examples{folds}"
    return f"{run.task} with {run.model}{variant}: {counted(len(subject.runs), 'seed')} on {size}"


def parts(analysis: Analysis) -> list[Part]:
    makers = (_per_class, _calibration, _slices, _shortcuts, _changes, _suspects, _errors)
    shown = [part for make in makers for part in make(analysis)]
    hidden = ("broken", "confusion", "n-grams")  # for the same reason as another, or told in its part's note
    return shown + [
        Part(_TITLES.get(name, name), [], why) for name, why in analysis.absent.items() if name not in hidden
    ]


def _per_class(analysis: Analysis) -> Iterator[Part]:
    if analysis.per_class:
        rows = [{"class": _named(analysis, label)} | _cells(own) for label, own in analysis.per_class.items()]
        yield Part(_TITLES["per_class"], rows, "In percent, as the mean over seeds. Support counts the gold answers.")


def _calibration(analysis: Analysis) -> Iterator[Part]:
    if calibrated := analysis.calibration:
        coverages = np.array([row["coverage"] for row in calibrated.coverage])
        nearest = dict.fromkeys(np.abs(coverages - wanted).argmin() for wanted in _COVERAGES_SHOWN)
        rows = [calibrated.coverage[at] for at in nearest]
        shown = [_cells(row) | {key: str(row[key]) for key in row.keys() & {"threshold"}} for row in rows]
        note = (
            f"The expected calibration error is {calibrated.ece:.2f} points, over {BINS} equal bins. A row shows "
            "what is left if the least confident answers go to a person."
        )
        if analysis.subject.runs[1:]:
            note += " For thresholds, analyse the one run that you will use."
        yield Part(_TITLES["ece"], shown, note)


def _slices(analysis: Analysis) -> Iterator[Part]:
    rows = []
    for name, own in analysis.slices.items():
        row = {"slice": name, "examples": f"{own['examples']:,}", analysis.subject.metric_name: f"{own['score']:.2f}"}
        row["95% interval"] = f"{own['low']:.2f} to {own['high']:.2f}"
        if "difference" in own:
            row |= {"baseline": f"{own['baseline']:.2f}", "difference": f"{own['difference']:+.2f}"}
        if own.get("difference_low") is not None:
            row["its interval"] = f"{own['difference_low']:+.2f} to {own['difference_high']:+.2f}"
        rows.append(row)
    note = "Length is in characters. Unseen examples do not occur in training."
    if any("its interval" in row for row in rows):
        note += " Of many slices, one in twenty has an interval without zero by chance."
    elif analysis.baseline:
        note += " With one seed, a difference cannot be told from that seed's luck, so it has no interval."
    yield Part("Slices", rows, note)


def _shortcuts(analysis: Analysis) -> Iterator[Part]:
    metric = analysis.subject.metric_name
    scores = analysis.shortcuts | {"this model": analysis.slices["all"]["score"]}
    rows = [{"shortcut": name, metric: f"{score:.2f}"} for name, score in scores.items()] if analysis.shortcuts else []
    note = "Only what a model scores beyond these shows that it does the task. " if rows else ""
    yield Part("Shortcuts", rows, (note + analysis.absent.get("n-grams", "")).strip())


def _changes(analysis: Analysis) -> Iterator[Part]:
    if analysis.fixed is not None and analysis.broken is not None:
        yield _listing(analysis, "Fixed", analysis.fixed, "right with every seed, and wrong with all of the baseline's")
        yield _listing(
            analysis, "Broken", analysis.broken, "wrong with every seed, and right with all of the baseline's"
        )


def _suspects(analysis: Analysis) -> Iterator[Part]:
    if analysis.suspects is not None:
        part = _listing(
            analysis, _TITLES["suspects"], analysis.shown_suspects, "answered otherwise out of fold, worst first"
        )
        conflicts = counted(len(analysis.conflicts or ()), "example")
        yield part._replace(note=f"{part.note} {conflicts} with copies under another label. --suspects FILE has all.")


def _errors(analysis: Analysis) -> Iterator[Part]:
    if analysis.suspects is None:
        title = "Largest errors" if analysis.subject.answer_type.continuous else "Most confident errors"
        yield _listing(
            analysis,
            title,
            analysis.errors,
            "not exactly right" + (" by the seeds' ensemble" if analysis.subject.runs[1:] else ""),
        )


def _listing(analysis: Analysis, title: str, rows: Sequence[dict[str, Any]], what: str) -> Part:
    answers = ("gold", "predicted", "wrong answer", "suggested")
    shown = [
        {
            key: _named(analysis, text) if key in answers else text
            for key, text in _cells(row | {"id": str(row["id"])}).items()
        }
        for row in rows[:_EXAMPLES_SHOWN]
    ]
    first = f" The first {_EXAMPLES_SHOWN} are shown." if len(rows) > _EXAMPLES_SHOWN else ""
    return Part(title, shown, f"{len(rows):,} of {len(analysis.subject.examples):,} are {what}.{first}")


def _named(analysis: Analysis, label: str) -> str:
    return f"{label} {analysis.label_names.get(label, '')}".rstrip()


def _cells(row: dict[str, Any]) -> dict[str, str]:
    return {
        key: f"{value:.2f}" if isinstance(value, float) else str(value)
        for key, value in row.items()
        if value is not None
    }
