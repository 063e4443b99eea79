"""Which of the checkpoints that a folder has held belong to the pretraining that it holds now.

Trainers delete old checkpoints, and people start again in the same folder. Names cannot tell the two apart, so each
command notes the weights that it saw. Checkpoints are of one pretraining if they lay there together.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from clue_ft.utils.errors import UserError, first_line
from clue_ft.utils.files import digest, write_json


@dataclass
class Sighting:
    """A checkpoint that was seen in the folder."""

    step: int
    weights: str  # their fingerprint
    belongs: bool = True  # to the present pretraining
    is_superseded: bool = False  # a checkpoint at or before its step has been overwritten since
    runs: list[str] = field(default_factory=list)  # the names of the runs that started from it


class Lineage:
    def __init__(self, folder: Path, output_dir: Path) -> None:
        self._file = output_dir / ".checkpoints" / f"{digest(str(folder.resolve()))}.json"
        try:
            self.sightings = [Sighting(**entry) for entry in json.loads(self._file.read_text(encoding="utf-8"))]
        except (FileNotFoundError, NotADirectoryError):
            self.sightings = []
        except (OSError, ValueError, TypeError) as error:
            raise UserError(f"{self._file} is damaged ({first_line(error)}). Delete it to go on without.") from error

    def observe(self, present: Mapping[int, str], is_one_pretraining: bool = False) -> None:
        """`present` has the fingerprint at each step. `is_one_pretraining` is the user's word for all that was seen."""
        former = [seen for seen in self.sightings if seen.belongs]
        overwritten = [seen.step for seen in former if present.get(seen.step, seen.weights) != seen.weights]
        for seen in former:
            seen.is_superseded = any(step <= seen.step for step in overwritten)
        # A checkpoint that is still there vouches for those before it. Those after it may be of an abandoned branch.
        witnesses = [seen.step for seen in former if present.get(seen.step) == seen.weights and not seen.is_superseded]
        for seen in former:
            seen.belongs = any(seen.step <= step for step in witnesses)

        for step, weights in present.items():
            seen = self._sighting(step, weights)
            # What was superseded and still lies there is a leftover, unless nothing else does.
            seen.belongs = not seen.is_superseded
        if not any(self._sighting(*each).belongs for each in present.items()):
            self._accept(self._sighting(*each) for each in present.items())
        if is_one_pretraining:
            latest = {seen.step: seen for seen in self.sightings} | {
                step: self._sighting(step, present[step]) for step in present
            }
            self._accept(latest.values())

    def curve(self) -> dict[int, Sighting]:
        return {seen.step: seen for seen in self.sightings if seen.belongs}

    def left_out(self) -> list[int]:
        return sorted({seen.step for seen in self.sightings if seen.runs} - self.curve().keys())

    def add_run(self, step: int, weights: str, name: str) -> None:
        if name not in (runs := self._sighting(step, weights).runs):
            runs.append(name)

    def save(self) -> None:
        write_json(self._file, list(map(asdict, self.sightings)))

    def _accept(self, sightings: Iterable[Sighting]) -> None:
        accepted = list(sightings)
        for seen in self.sightings:
            seen.belongs = seen in accepted
            seen.is_superseded &= not seen.belongs

    def _sighting(self, step: int, weights: str) -> Sighting:
        for seen in self.sightings:
            if (seen.step, seen.weights) == (step, weights):
                return seen
        self.sightings.append(Sighting(step, weights, belongs=False))
        return self.sightings[-1]
