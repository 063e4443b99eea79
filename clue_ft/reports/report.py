"""From folders of runs to a report, for the command line and for Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from clue_ft.config.schema import Board
from clue_ft.reports.baseline import baseline_table
from clue_ft.reports.comparison import describe_difference, find_pair
from clue_ft.reports.output import check_ending, is_page, write_report
from clue_ft.reports.table import Study, Table, configs_table, models_table
from clue_ft.results.dev import check_scores
from clue_ft.results.finished import sift_runs
from clue_ft.results.folder import find_runs
from clue_ft.utils.errors import UserError


class Report(NamedTuple):
    study: Study
    table: Table
    data_dir: str | None
    comparison: str | None

    def write(self, file: Path) -> None:
        write_report(file, self.study, self.table, self.data_dir, self.comparison)


def make_report(
    roots: Sequence[Path],
    board: Board,
    data_dir: str | None,
    *,
    baseline: str | None = None,
    configs: bool = False,
    compare: Sequence[Path] = (),
    output: Path | None = None,
) -> Report:
    """A run is left out, and named, if a file that this report needs is damaged. `output` is where it will go."""
    if output:
        check_ending(output)
    if baseline is not None and configs:
        raise UserError("--baseline and --configs are two different tables. Ask for one at a time.")
    needs_scores = baseline is not None or compare or (output and is_page(output))
    runs, damaged = sift_runs(find_runs([*roots, *compare]), check_scores if needs_scores else None)
    study = Study(runs, board, data_dir, damaged)
    if baseline is not None:
        table = baseline_table(study, baseline, data_dir)
    else:
        table = configs_table(study, list(study.tasks)) if configs else models_table(study)
    comparison = describe_difference(study, find_pair(study, compare), data_dir) if compare else None
    if comparison:
        table.notes.append(comparison)
    return Report(study, table, data_dir, comparison)
