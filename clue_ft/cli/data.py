"""Fetch the tasks' data if it is absent, verify it, and audit it."""

import argparse

from clue_ft.cli.options import add_data_dir
from clue_ft.config import catalog
from clue_ft.data.sources.locate import data_folder, is_present
from clue_ft.utils.errors import UserError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "words",
        nargs="*",
        metavar="TASK",
        help="tasks or boards (CLUE's, and all that are there), and any settings such as model=xlm-r",
    )
    add_data_dir(parser)


def main(arguments: argparse.Namespace) -> int:
    from hydra import compose

    from clue_ft.config.overrides import as_overrides, hydra_session
    from clue_ft.doctor.audit import audit
    from clue_ft.pipeline.configure import to_config

    settings = [word for word in arguments.words if "=" in word]
    # Most Chinese encoders share BERT's vocabulary.
    if not any(word.startswith("model=") for word in settings):
        settings.append("model=bert-base")
    with hydra_session():
        tasks = _tasks([word for word in arguments.words if "=" not in word], arguments.data_dir)
        configs = [to_config(compose("config", as_overrides([f"task={task}", *settings]))) for task in tasks]
    failures = []
    for config in configs:
        config.data.dir = arguments.data_dir or config.data.dir
        try:
            print(audit(config), flush=True)
        except UserError as error:
            failures.append(str(error))
    if failures:
        raise UserError("\n".join(failures))
    return 0


def _tasks(names: list[str], data_dir: str | None) -> list[str]:
    if names:
        boards = catalog.options("board")
        return [task for name in names for task in (catalog.load_board(name).tasks if name in boards else [name])]
    tasks = map(catalog.load_task, catalog.options("task"))
    return [task.name for task in tasks if task.benchmark == "clue" or is_present(task, data_folder(data_dir))]
