"""From folders of runs to a report, for the command line and for Python."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from clue_ft.config.schema import Board
from clue_ft.reports.baseline import baseline_table
from clue_ft.reports.gaps import describe_gap
from clue_ft.reports.output import TABLES
from clue_ft.reports.table import Study, Table, configs_table, models_table
from clue_ft.results.dev import check_scores
from clue_ft.results.finished import SeedGroup, sift_runs
from clue_ft.results.folder import find_runs
from clue_ft.results.outputs import is_report, record_output
from clue_ft.results.protection import check_output
from clue_ft.utils.errors import UserError, require_ending
from clue_ft.utils.files import write_text

_PAGES = (".html", ".htm")


class Report(NamedTuple):
    study: Study
    table: Table
    data_dir: str | None
    comparison: str | None

    def write(self, file: Path) -> None:
        """Write to the `output` that `make_report` was given."""
        check_output(file, [part for run in self.study.runs for part in run.parts], replaces=[is_report])
        write_text(file, self._as_text(file.suffix.lower()))
        record_output(file, "report")

    def _as_text(self, ending: str) -> str:
        if ending in TABLES:
            return TABLES[ending](self.table)
        from clue_ft.reports.page import as_page  # which imports matplotlib

        table = self.table if self.table.baseline else models_table(self.study)
        return as_page(self.study, table, self.data_dir, self.comparison)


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
        require_ending(output, (*_PAGES, *TABLES))
    if baseline is not None and configs:
        raise UserError("--baseline and --configs are two different tables. Ask for one at a time.")
    needs_scores = baseline is not None or compare or (output and output.suffix.lower() in _PAGES)
    runs, damaged = sift_runs(find_runs([*roots, *compare]), check_scores if needs_scores else None)
    study = Study(runs, board, data_dir, damaged)
    if baseline is not None:
        table = baseline_table(study, baseline, data_dir)
    else:
        table = configs_table(study, list(study.tasks)) if configs else models_table(study)
    comparison = describe_gap(study, *_pair(study, compare), data_dir) if compare else None
    if comparison:
        table.notes.append(comparison)
    return Report(study, table, data_dir, comparison)


def _pair(study: Study, paths: Sequence[Path]) -> tuple[SeedGroup, SeedGroup]:
    """The two configs of --compare, each with all its seeds."""
    owners = {part.folder.path.resolve(): group for group in study.models for run in group.runs for part in run.parts}

    def group_at(path: Path) -> SeedGroup:
        group, *others = {owners.get(folder.path.resolve()) for folder in find_runs([path])}
        if others or group is None:
            raise UserError(f"--compare takes a run with a dev score, or a folder of one config's. {path} is neither.")
        return group

    first, second = map(group_at, paths)
    if first is second:
        raise UserError("Both runs of --compare are of one config, and differ in their seed at most. Name another.")
    if first.best.leak != second.best.leak:
        raise UserError("One run of --compare has trained on more of dev than the other, so its score is inflated.")
    if first.best.dev_key != second.best.dev_key:
        raise UserError("The runs of --compare were scored on different dev sets, so their answers cannot be paired.")
    return first, second
