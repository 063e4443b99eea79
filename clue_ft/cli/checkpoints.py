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
from clue_ft.results.protection import check_output
from clue_ft.sweeps.grid import compose_sweep
from clue_ft.sweeps.pretraining import over_checkpoints, runs_by_step
from clue_ft.sweeps.sweep import Done, raise_failures, sweep
from clue_ft.utils.environment import adopt_launcher, is_main_process
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import write_text


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=path, help="holds checkpoint-500, checkpoint-1000 and so on")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="the tasks, and any settings of a sweep")
    parser.add_argument("--plot", type=path, metavar="FILE", help=".png or .pdf (checkpoints.png in output_dir)")
    parser.add_argument("--output", type=path, metavar="FILE", help=f"also save the table, as {', '.join(TABLES)}")
    add_config_dir(parser)


def main(arguments: argparse.Namespace) -> int:
    from clue_ft.reports.by_step import ScoresByStep  # which imports matplotlib

    for file, endings in ((arguments.plot, (".png", ".pdf")), (arguments.output, TABLES)):
        if file and file.suffix.lower() not in endings:
            raise UserError(f"Cannot tell a format from {file}. End its name with {', '.join(endings)}.")
    adopt_launcher()
    with hydra_session():
        overrides = over_checkpoints(arguments.folder, as_overrides(arguments.overrides, arguments.config_dir))
        if (data := compose_sweep(overrides).data).train_on_dev or data.limit_dev == 0:
            raise UserError("The plot shows dev scores, so leave out data.train_on_dev and data.limit_dev=0.")
        outcomes = sweep(overrides)
    if is_main_process() and (done := [job for job in outcomes if isinstance(job, Done)]):
        scores = ScoresByStep(steps := runs_by_step(arguments.folder, done))
        print(f"\n{as_terminal(scores.table())}", end="")
        if output := arguments.output:
            check_output(output, steps)
            write_text(output, TABLES[output.suffix.lower()](scores.table()))
            print(f"Wrote {output}")
        scores.plot(plot := arguments.plot or Path(done[0].config.output_dir) / "checkpoints.png")
        print(f"Wrote {plot}")
    raise_failures(outcomes)
    return 0
