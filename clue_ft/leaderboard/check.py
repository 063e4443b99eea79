"""Everything that is wrong with a submission zip, each problem with its cure."""

import codecs
import zipfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from clue_ft.answers.baselines import only_answer
from clue_ft.answers.registry import answer_type_of
from clue_ft.config.catalog import load_board, load_diagnostics, options
from clue_ft.config.schema import Board, DataConfig, TaskConfig, TestSet
from clue_ft.data.io.records import Document
from clue_ft.data.io.text import decode, read_bytes
from clue_ft.data.sources.locate import open_zip
from clue_ft.data.splits import Split, load_split
from clue_ft.leaderboard.alignment import against_examples, against_pins, other_version, wrong_count
from clue_ft.leaderboard.boards import Slot, slots
from clue_ft.leaderboard.predictions import Predictions, read_predictions
from clue_ft.results.folder import Provenance
from clue_ft.utils.errors import MissingData, UserError, some, unknown

# Generous enough for a file that also holds its texts, escaped and indented.
_BYTES_A_ROW, _SEPARATORS_A_ROW = 8192, 60
_BLANKS_A_LINE, _ROWS_IF_UNKNOWN = 10, 10_000
_HOW_TO_ZIP = "Make it with `zip -j submit.zip *_predict.json`."


@dataclass
class Report:
    problems: list[str] = field(default_factory=list)
    unofficial: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sound: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        kinds = {"ok": self.sound, "note": self.notes, "unofficial": self.unofficial, "problem": self.problems}
        verdict = "No problems found."
        if self.problems:
            verdict = f"{len(self.problems)} problem{'s' * (len(self.problems) > 1)} found."
        elif self.unofficial:
            verdict = "No problems of format, but the leaderboard cannot score the files marked unofficial."
        return "".join(f"{kind:<11}{line}\n" for kind, lines in kinds.items() for line in lines) + verdict


def check_zip(
    path: Path, board: Board, data_dir: str | None = None, made_from: dict[str, Provenance] | None = None
) -> Report:
    """`made_from` says, by file name, what the predictions were made on, where that is known."""
    archive = open_zip(path, _HOW_TO_ZIP).root
    names = {PurePosixPath(name).name for name in archive.namelist() if not PurePosixPath(name).name.startswith(".")}
    if board.by_split:
        other = load_board(board.by_split)
        board = other if len(names & slots(other).keys()) > len(names & slots(board).keys()) else board
    if meant := _board_meant({name for name in names if name.endswith(".json")}, board):
        return Report([f"These file names are those of {meant}, and not of {board.name}. Use --board {meant}."])
    return _Checker(board, data_dir, made_from or {}).check(archive)


def _board_meant(names: set[str], board: Board) -> str | None:
    """Another benchmark that has all of these names. Within one benchmark, each file gets advice of its own."""
    if not names or names & slots(board).keys():
        return None
    for other in map(load_board, options("board")):
        is_apart = not {*other.tasks, *other.optional} & {*board.tasks, *board.optional}
        if (is_apart or other.by_split == board.name) and names <= slots(other).keys():
            return other.name
    return None


class _Checker:
    def __init__(self, board: Board, data_dir: str | None, made_from: dict[str, Provenance]) -> None:
        self.board, self.data_dir, self.made_from = board, data_dir, made_from
        diagnostics = load_diagnostics()
        self.slots = slots(board) | {diagnostics.test_set(board.test_version).submission: Slot(diagnostics)}
        self.report = Report(notes=[board.note] if board.note else [])

    def check(self, archive: zipfile.ZipFile) -> Report:
        present: Counter[str] = Counter()
        for member in self._members(archive):
            name = PurePosixPath(member.replace("\\", "/")).name
            if slot := self.slots.get(name) or self._misnamed(name):
                present[str(slot)] += 1
                if present[str(slot)] <= 2:  # a zip may hold a thousand copies
                    self._check_file(zipfile.Path(archive, member), name, slot.task)
        self.report.problems += [f"There are {n} files for {slot}. Keep one." for slot, n in present.items() if n > 1]
        wanted = [str(slot) for slot in self.slots.values() if slot.task.name in self.board.tasks]
        if not present:
            self.report.problems.append(f"The zip holds no predictions for {self.board.name}. {_HOW_TO_ZIP}")
        elif missing := [slot for slot in wanted if slot not in present]:
            self.report.notes.append(f"This is a partial submission, without {some(missing, 12)}.")
        return self.report

    def _members(self, archive: zipfile.ZipFile) -> list[str]:
        names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
        litter = [name for name in names if "__MACOSX/" in name or PurePosixPath(name).name.startswith(".")]
        if litter:
            self.report.problems.append(f"The zip holds hidden or __MACOSX files ({some(litter)}). {_HOW_TO_ZIP}")
        members = [name for name in names if name not in litter]
        if folders := sorted({str(PurePosixPath(name.replace("\\", "/")).parent) for name in members} - {"."}):
            self.report.problems.append(
                f"Files lie in an enclosing folder ({some(f'{name}/' for name in folders)}). "
                "Zip the files themselves, so that they are at the top level."
            )
        return members

    def _misnamed(self, name: str) -> Slot | None:
        """Reports a name that the board ignores, and returns the place it was surely meant for."""
        for right, slot in self.slots.items():
            ending = f"_{slot.split}.json" if slot.split else ".json"
            stale = (known.replace(".json", ending) for known in slot.task.stale_names)
            # An editor may add an extension of its own, which a file manager then hides.
            spellings = (f"{known}{added}".lower() for known in (right, *stale) for added in ("", ".txt", ".json"))
            if name.lower() in spellings:
                self.report.problems.append(f"{name} is a stale or wrong name, which scores 0. Rename it to {right}.")
                return slot
            for test in slot.task.tests:
                if name == test.submission and self.board.test_version not in test.versions:
                    self.report.problems.append(f"{name} {self._wrong_version(test)} Its name there is {right}.")
                    return None
        if name.endswith(".json"):
            self.report.problems.append(f"{unknown(f'{self.board.name} file', name, self.slots)} Rename or remove it.")
        else:
            self.report.notes.append(f"{name} is not a prediction file.")
        return None

    def _wrong_version(self, test: TestSet) -> str:
        wanted = self.board.test_version
        return (
            f"is for test version {test.versions[0]}, and {self.board.name} scores {wanted}. "
            f"Predict the {wanted} test set, or choose the other board."
        )

    def _check_file(self, file: zipfile.Path, name: str, task: TaskConfig) -> None:
        problems = self.report.problems
        before = len(problems)
        try:
            data = self._read_if_plausible(file, name, task)
            text = decode(data, name)
            if data != text.encode():
                how = "starts with a byte-order mark" if data.startswith(codecs.BOM_UTF8) else "is not UTF-8"
                problems.append(f"{name} {how}. Save it as plain UTF-8.")
            predictions = read_predictions(Document(name, text), task)
        except UserError as error:
            problems.append(str(error))
            return
        problems += predictions.layout_problems + predictions.problems
        problems += [f"{name} {problem}" for problem in self._alignment(predictions, name, task)]
        if (answer := only_answer(predictions.answers)) not in (None, answer_type_of(task).empty):
            self.report.notes.append(f"{name} gives one class, {answer!r}, for every row. Has the model learnt?")
        if len(problems) == before and name in self.slots:
            self.report.sound.append(f"{name}: {len(predictions.ids):,} answers")

    def _read_if_plausible(self, file: zipfile.Path, name: str, task: TaskConfig) -> bytes:
        """A small zip can unpack to millions of rows, and parsing those would take minutes and gigabytes."""
        test, known = task.test_set(self.board.test_version), self.made_from.get(name)
        rows = known.rows if known else test.rows or _BLANKS_A_LINE * (test.groups or _ROWS_IF_UNKNOWN)
        if file.root.getinfo(file.at).file_size <= 2**20 + _BYTES_A_ROW * rows:
            data = read_bytes(file)
            if sum(map(data.count, b"\n,[{")) <= 2**16 + _SEPARATORS_A_ROW * rows:
                return data
        raise UserError(f"{name} is far too large for {task.name}'s test set. Write one answer for each example.")

    def _alignment(self, predictions: Predictions, name: str, task: TaskConfig) -> list[str]:
        test, known = task.test_set(self.board.test_version), self.made_from.get(name)
        if known and known.unofficial:
            self.report.unofficial.append(f"{name}: {known.unofficial}.")
            return [] if len(predictions.ids) == known.rows else [wrong_count(len(predictions.ids), known.rows)]
        problems, unofficial = list(against_pins(predictions, task, test)), None
        if test.groups is not None and len(predictions.ids) < test.groups:
            unofficial = (
                f"it has {len(predictions.ids):,} blanks, and the official set has {test.groups:,} lines of them"
            )
        # Reading data takes time. It can explain a problem, and it alone knows the options and all of ChID's keys.
        wanted = not known and (problems or answer_type_of(task).depends_on_example)
        local = self._local_test_set(task) if wanted else None
        if local and (problems or unofficial or not local.unofficial):
            problems, unofficial = list(against_examples(predictions, task, local.examples)), local.unofficial
        if problems and (other := other_version(predictions, task, test)):
            return [self._wrong_version(other)]
        if unofficial and not problems:
            self.report.unofficial.append(f"{name}: {unofficial}.")
        return problems

    def _local_test_set(self, task: TaskConfig) -> Split | None:
        try:
            data = DataConfig(dir=self.data_dir, test_version=self.board.test_version)
            return load_split(task, data, "test", download=False)
        except MissingData:
            return None
        except UserError as error:
            self.report.notes.append(f"The local {task.name} data was not used. {error}")
            return None
