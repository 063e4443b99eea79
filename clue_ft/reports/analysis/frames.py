"""An analysis as DataFrames."""

from typing import Any

import pandas as pd
from sklearn.utils import Bunch

from clue_ft.reports.analysis.analysis import Analysis

_CHANGE_COLUMNS = ["id", "text", "gold", "wrong answer"]


def as_frames(analysis: Analysis) -> Bunch:
    def named(rows: dict[str, Any] | None, index: str) -> pd.DataFrame | None:
        return None if rows is None else pd.DataFrame.from_dict(rows, orient="index").rename_axis(index)

    def listed(rows: list[Any] | None, columns: list[str] | None = None) -> pd.DataFrame | None:
        return None if rows is None else pd.DataFrame(rows, columns=columns)

    calibrated, subject = analysis.calibration, analysis.subject
    conflicts = [
        (number, example.id, example.excerpt(), subject.answer_type.display_gold(example))
        for number, rows in enumerate(analysis.conflicts or (), 1)
        for example in (subject.examples[row] for row in rows)
    ]
    return Bunch(
        per_class=named(analysis.per_class, "class"),
        ece=calibrated and calibrated.ece,
        reliability=listed(calibrated.reliability if calibrated else None),
        coverage=listed(calibrated.coverage if calibrated else None),
        slices=named(analysis.slices, "slice"),
        shortcuts=named({name: {"score": score} for name, score in analysis.shortcuts.items()}, "shortcut"),
        errors=listed(analysis.errors),
        fixed=listed(analysis.fixed, _CHANGE_COLUMNS),
        broken=listed(analysis.broken, _CHANGE_COLUMNS),
        suspects=listed(analysis.suspects, ["id", "label", "suggested", "label_probability", "text"]),
        conflicts=listed(None if analysis.conflicts is None else conflicts, ["conflict", "id", "text", "gold"]),
        caveats=analysis.caveats,
        absent=analysis.absent,
    )
