"""Challenge sets: further labelled files that a finished run has scored, kept by name in its folder."""

import json
from dataclasses import replace
from pathlib import Path

from clue_ft.answers.scores import Scores
from clue_ft.data.examples import Example
from clue_ft.data.splits import Split, read_split
from clue_ft.results.dev import DataAccess
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder
from clue_ft.utils.errors import MissingData, UserError, first_line
from clue_ft.utils.files import write_json


def challenge_names(run: FinishedRun) -> list[str]:
    return list(_index(run.folder))


def read_labelled(run: FinishedRun, file: Path, access: DataAccess) -> Split:
    """As the run's own files were read."""
    task = run.folder.config().task
    access.trust_reader(run, task)
    return read_split(replace(task, slices={}) if not task.reader_plugin.section else task, [file], labelled=True)


def has_scores(folder: RunFolder, split: Split) -> bool:
    return _scores_file(folder, split.fingerprint).is_file()


def save_challenge(folder: RunFolder, name: str, split: Split, scores: Scores | None) -> None:
    """Without `scores`, the run has those of this content already."""
    with folder.locked():
        if scores is not None:
            scores.save(_scores_file(folder, split.fingerprint))
        entry = {"file": str(Path(split.source).absolute()), "fingerprint": split.fingerprint}
        write_json(folder.challenges_file, _index(folder) | {name: entry})


def read_challenge(run: FinishedRun, name: str, access: DataAccess) -> tuple[list[Example], Scores]:
    """Its examples, and the run's scores. Those of a cross-validation are the average of its folds'."""
    again = f"Score it with --challenge {name}=FILE."
    entries = [_index(part.folder).get(name) for part in run.parts]
    if not (entry := entries[0]) or any(other != entry for other in entries):
        raise MissingData(f"{run.folder.path.name} has not scored it. {again}")
    try:
        split = read_labelled(run, access.relocated(entry["file"]), access)
    except UserError as error:
        raise MissingData(f"{error} Name the folder that holds it with --data-dir.") from error
    if split.fingerprint != entry["fingerprint"]:
        raise MissingData(f"{entry['file']} has changed since it was scored. {again}")
    scores = [Scores.load(_scores_file(part.folder, split.fingerprint), split.total) for part in run.parts]
    return split.examples, run.answer_type.ensemble(scores) if scores[1:] else scores[0]


def _scores_file(folder: RunFolder, fingerprint: str) -> Path:
    return folder.scores_file(f"challenge-{fingerprint}")


def _index(folder: RunFolder) -> dict[str, dict[str, str]]:
    try:
        index = json.loads(folder.challenges_file.read_text(encoding="utf-8"))
        return {name: {key: str(entry[key]) for key in ("file", "fingerprint")} for name, entry in index.items()}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise UserError(f"{folder.challenges_file} is damaged ({first_line(error)}). Delete it.") from error
