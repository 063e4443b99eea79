"""The zip that a training command ends with, if `submit.board` is set."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clue_ft.config.catalog import load_board
from clue_ft.config.schema import Config
from clue_ft.leaderboard.boards import slots
from clue_ft.leaderboard.submit import submit
from clue_ft.pipeline.inputs import Inputs
from clue_ft.results.folder import RunFolder
from clue_ft.utils.errors import UserError


def submit_if_asked(config: Config, folders: list[RunFolder]) -> None:
    if config.submit.board:
        print(pack(config, folders))


def check_packable(config: Config, inputs: Inputs) -> None:
    """Refuse before training what `pack` would refuse after it."""
    if not config.submit.board:
        return
    if config.task.name not in {slot.task.name for slot in slots(load_board(config.submit.board)).values()}:
        return
    if not (test := inputs.splits.get("test")):
        raise UserError(f"{config.task.name} has no test set for the zip. Unset data.limit_test=0 or submit.board.")
    if test.unofficial and not config.submit.unofficial:
        raise UserError(f"{config.task.name} test: {test.unofficial}. Add submit.unofficial=true to pack it anyway.")


def pack(config: Config, folders: list[RunFolder], all_of_them: bool = False) -> str:
    """Returns the account to show. `all_of_them` averages each task's runs, in place of `submit.select`."""
    settings = config.submit
    return submit(
        folders,
        load_board(str(settings.board)),
        _zip_of(config),
        select="ensemble" if all_of_them else settings.select,
        every_config=all_of_them,
        unofficial=settings.unofficial,
        unofficial_switch="submit.unofficial=true",
    )


@contextmanager
def noting_earlier_zip(config: Config) -> Iterator[None]:
    """Add to any error that the zip on disk is not this command's, so that nobody uploads it by mistake."""
    try:
        yield
    except UserError as error:
        if config.submit.board and (old := _zip_of(config)).is_file():
            raise UserError(f"{error}\n{old} is an earlier command's, and does not hold these runs.") from error
        raise


def _zip_of(config: Config) -> Path:
    return Path(config.submit.output or Path(config.output_dir) / "submit.zip")
