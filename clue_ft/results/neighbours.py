"""The runs that a command was not given, and must still not harm: those nearby, and those in known folders."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import platformdirs

from clue_ft.config.schema import Config
from clue_ft.results.folder import RunFolder, is_run
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import digest, real_path, write_text


def register(output_dir: Path) -> None:
    """Make an `output_dir` known to this user's later commands, wherever they are given."""
    place = real_path(output_dir)
    with suppress(UserError, UnicodeError):  # a cluster's home may be read-only
        write_text(_register() / digest(str(place)), str(place))


def known_runs(output_dirs: Iterable[Path]) -> list[RunFolder]:
    """The runs in these folders, the default one, those beside them and the registered ones, by their real paths."""
    given = {real_path(place) for place in (*output_dirs, Path(Config.output_dir))}
    patterns = {(place, "*/config.yaml") for place in given | _registered()}
    patterns |= {(place.parent, "*/*/config.yaml") for place in given}
    folders: set[Path] = set()
    for place, pattern in patterns:
        with suppress(OSError):  # a mount that is gone
            folders.update(real_path(file.parent) for file in place.glob(pattern))
    return [RunFolder(folder) for folder in sorted(folders) if is_run(folder)]


def places_of(name: str, run: RunFolder) -> list[Path]:
    """What a path in a run's config may mean now. The working directory of its command is not recorded."""
    bases = [Path.cwd(), *real_path(run.path).parents]
    places: dict[Path, None] = {}
    for base in bases:
        with suppress(OSError, ValueError, RuntimeError):  # a name that no file can have, or an unknown user's home
            if (place := base / Path(name).expanduser()).exists():
                places[real_path(place)] = None
    return list(places)


def _registered() -> set[Path]:
    places = set()
    for file in _register().glob("[!.]*"):
        with suppress(OSError, ValueError):
            places.add(Path(file.read_text(encoding="utf-8")))
    return places


def _register() -> Path:
    return platformdirs.user_state_path("clue_ft") / "output_dirs"
