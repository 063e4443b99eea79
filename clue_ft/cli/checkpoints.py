"""Fine-tune every checkpoint in a folder, in step order, and plot the dev score against the step of pretraining.

Finished runs are skipped, so give the command again whenever there are new checkpoints.

clue-ft checkpoints pretraining task=afqmc,tnews model.tokenizer=google-bert/bert-base-chinese
"""

import argparse
from pathlib import Path

from clue_ft.cli.options import add_config_dir, path
from clue_ft.config.overrides import as_overrides, hydra_session
from clue_ft.reports.formats import as_terminal
from clue_ft.reports.output import TABLES
from clue_ft.results.outputs import is_figure, is_report, record_output
from clue_ft.results.protection import check_output
from clue_ft.sweeps.grid import compose_sweep
from clue_ft.sweeps.over_checkpoints import Curve, over_checkpoints
from clue_ft.sweeps.sweep import Done, raise_failures, sweep
from clue_ft.utils.environment import adopt_launcher, is_main_process
from clue_ft.utils.errors import UserError, require_ending
from clue_ft.utils.files import write_text


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=path, help="holds checkpoint-500, checkpoint-1000 and so on")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="the tasks, and any settings of a sweep")
    parser.add_argument("--plot", type=path, metavar="FILE", help=".png or .pdf (checkpoints.png in output_dir)")
    parser.add_argument("--output", type=path, metavar="FILE", help=f"also save the table, as {', '.join(TABLES)}")
    parser.add_argument(
        "--same-pretraining", action="store_true", help="all the checkpoints ever scored here are of one pretraining"
    )
    add_config_dir(parser)


def main(arguments: argparse.Namespace) -> int:
    from clue_ft.reports.by_step import ScoresByStep  # which imports matplotlib

    for file, endings in ((arguments.plot, (".png", ".pdf")), (arguments.output, TABLES)):
        if file:
            require_ending(file, endings)
            check_output(file, [])
    adopt_launcher()
    overrides = as_overrides(arguments.overrides, arguments.config_dir)
    with hydra_session():
        whole = compose_sweep(overrides)
        if whole.data.train_on_dev or whole.data.limit_dev == 0:
            raise UserError("The plot shows dev scores, so leave out data.train_on_dev and data.limit_dev=0.")
        output_dir = Path(whole.output_dir).expanduser()
        curve = Curve(arguments.folder, output_dir, arguments.same_pretraining)
        outcomes = sweep(over_checkpoints(curve.checkpoints, overrides))
    if is_main_process() and (done := [job for job in outcomes if isinstance(job, Done)]):
        steps = curve.runs_by_step(done)
        scores = ScoresByStep(steps)
        table = scores.table()
        table.notes += curve.notes()
        print(f"\n{as_terminal(table)}", end="")
        if output := arguments.output:
            check_output(output, steps, replaces=[is_report])
            write_text(output, TABLES[output.suffix.lower()](table))
            record_output(output, "report")
            print(f"Wrote {output}")
        plot = arguments.plot or output_dir / "checkpoints.png"
        check_output(plot, steps, replaces=[is_figure])
        scores.plot(plot)
        record_output(plot, "figure")
        print(f"Wrote {plot}")
    raise_failures(outcomes)
    return 0
