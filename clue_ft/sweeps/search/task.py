"""One task's side of a search: its runs so far, its best recipe, and the moves that might raise its score."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from pydantic import ConfigDict, PositiveFloat, TypeAdapter, ValidationError

from clue_ft.config.schema import Config
from clue_ft.pipeline.inputs import Inputs
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder
from clue_ft.results.naming import DEFAULTS
from clue_ft.sweeps.search.judge import Judge, Runs
from clue_ft.sweeps.search.ledger import DEFAULT, SEED, TRIAL, Attempt, Ledger
from clue_ft.sweeps.search.request import Request, key_of, merged
from clue_ft.utils.errors import UserError
from clue_ft.utils.values import flatten

# What a move is expected to add to a task's score, in points. The ideas' gains are in conf/.
_GAIN_OF_AVERAGING = 1.2  # endlessly many seeds. n seeds give 1 - 1/n of it.
_GAIN_OF_AN_ENCODER = 1.5
_GAIN_OF_A_TRIAL = 0.3  # the first. The fifth is expected to give half as much.
_LEAST_DIFFERENCE = 0.1  # points. A task whose runs differ by less is stuck, as at the majority class.
_RATE = "train.lr"
_FAILURES_IN_A_ROW = 3
_SHARED_KEYS = re.compile(r"task|task\.metric|data\.(?!max_length|unlabeled_file|limit_unlabeled).*")


@dataclass
class Idea:
    """An entry of `tune.ideas`."""

    __pydantic_config__ = ConfigDict(extra="forbid")

    set: str  # overrides, with spaces between them
    gain: PositiveFloat
    cost: PositiveFloat | None = None  # in runs of the recipe without it. If None, it is timed.
    lr_factor: PositiveFloat | None = None


class Move(NamedTuple):
    name: str
    recipe: list[str]
    gain: float
    seconds: float
    is_guess: bool = False  # whether `seconds` must be measured before it is chosen


class TaskSearch:
    def __init__(self, request: Request, words: list[str], config: Config, inputs: Inputs) -> None:
        """`words` turn the command into this task's default run, whose `config` and `inputs` these are."""
        self.name = config.task.name
        self.words = words
        self.config = config
        self.inputs = inputs
        self.settings = request.settings_for(words)
        self.has_space = True
        self._request = request
        self._ideas = {name: _idea(name, entry) for name, entry in self.settings.ideas.items() if entry is not None}
        self._runs: dict[str, FinishedRun] = {}
        self.ledger: Ledger  # set once the tasks have given the search its name

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.config, self.inputs)

    @property
    def attempts(self) -> list[Attempt]:
        return [attempt for attempt in self.ledger.attempts if attempt.task == self.name]

    @property
    def current(self) -> list[Attempt]:
        """From its newest default run on. Those before it were built on a default that was cut shorter."""
        attempts = self.attempts
        starts = [at for at, each in enumerate(attempts) if (each.move, each.state) == (DEFAULT, "finished")]
        return attempts[starts[-1] :] if starts else []

    def run_of(self, attempt: Attempt) -> FinishedRun:
        name = str(attempt.run)
        if name not in self._runs:
            self._runs[name] = FinishedRun(RunFolder(Path(self.config.output_dir) / name))
        return self._runs[name]

    def contenders(self) -> dict[FinishedRun, Attempt]:
        """The default first. One that has trained on dev, say in a first stage, cannot compete with it."""
        found: dict[FinishedRun, Attempt] = {}
        for attempt in self.current:
            if attempt.state == "finished":
                found.setdefault(self.run_of(attempt), attempt)
        data = next(iter(found)).data_key
        return {run: attempt for run, attempt in found.items() if run.data_key == data}

    def result(self) -> Runs:
        contenders = self.contenders()
        defaults = [run for run, attempt in contenders.items() if attempt.recipe == self.current[0].recipe]
        return self.judge.choose(defaults, [run for run in contenders if run not in defaults])

    def leaders(self) -> list[list[FinishedRun]]:
        """The seeds of each recipe that has led. A new one takes over if it is better, or as good at half the cost."""
        contenders = self.contenders()
        default, *others = contenders
        leaders = [[default]]
        for run in others:
            first = leaders[-1][0]
            is_better = self._mean_merit([run]) > self._mean_merit(leaders[-1])
            is_cheap = 2 * run.result.seconds < first.result.seconds
            if contenders[run].recipe == contenders[first].recipe:
                leaders[-1].append(run)
            elif is_better or (is_cheap and self.judge.lead([first], [run]) < 1):
                leaders.append([run])
        return leaders

    def winnings(self) -> dict[str, float]:
        """The points by which each idea or encoder that it has tried raised its best recipe. A loss counts as 0."""
        contenders = self.contenders()
        won = {attempt.move: 0.0 for attempt in contenders.values()}
        for before, after in pairwise(self.leaders()):
            won[contenders[after[0]].move] = max(0, self._mean_merit(after) - self._mean_merit(before))
        return {name: points for name, points in won.items() if name in (*self._ideas, *self._request.encoders)}

    def moves(self, others: Sequence["TaskSearch"]) -> list[Move]:
        """Each gain is averaged with what the move won on the `others`, and shrinks while this task is stuck.

        Moves that are planned already count as made.
        """
        elsewhere = [other.winnings() for other in others if other.current]
        merits = [self.judge.merit([run]) for run in self.contenders()]
        is_stuck = max(merits) - min(merits) < _LEAST_DIFFERENCE
        hope = 1 / len(merits) if is_stuck else 1
        moves = []
        for move in self._open_moves():
            gains = [move.gain, *(won[move.name] for won in elsewhere if move.name in won)]
            moves.append(move._replace(gain=hope * fmean(gains)))
        return moves

    def _open_moves(self) -> Iterator[Move]:
        attempts = self.current
        repeated = [attempt.state for attempt in attempts if attempt.move in (SEED, TRIAL)]
        if repeated[-_FAILURES_IN_A_ROW:] == ["failed"] * _FAILURES_IN_A_ROW:
            return
        leader = self.leaders()[-1][-1]
        recipe, seconds = self.contenders()[leader].recipe, self.seconds_to_repeat(leader)
        tried = [attempt.move for attempt in attempts]
        if self.has_space:
            yield Move(TRIAL, recipe, _GAIN_OF_A_TRIAL / (1 + tried.count(TRIAL) / 4), seconds)
        for encoder in self._request.encoders[1:]:
            if encoder not in tried:
                yield Move(encoder, merged(recipe, [encoder]), _GAIN_OF_AN_ENCODER, seconds, is_guess=True)
        if self._request.budget is None:
            return
        seeds = max(1, sum(each.recipe == recipe and each.move != TRIAL for each in attempts))
        yield Move(SEED, recipe, _GAIN_OF_AVERAGING / (seeds * (seeds + 1)), seconds)
        for name, idea in (self._ideas | self._further_rate()).items():
            if name not in tried and self._is_open(idea):
                rate = [f"{_RATE}={leader.config[_RATE] * idea.lr_factor:.3g}"] if idea.lr_factor else []
                changed = merged(recipe, idea.set.split(), rate)
                yield Move(name, changed, idea.gain, seconds * (idea.cost or 1), is_guess=idea.cost is None)

    def _further_rate(self) -> dict[str, Idea]:
        """If a higher rate has won, twice the rate, and if a lower one, half. It may gain half as much again."""
        contenders = self.contenders()
        for before, after in reversed(list(pairwise(self.leaders()))):
            old, new = (runs[0].config[_RATE] for runs in (before, after))
            is_chosen = _RATE in map(key_of, contenders[after[0]].recipe)  # and not just another encoder's default
            if new != old and is_chosen:
                won = self._mean_merit(after) - self._mean_merit(before)
                rate = f"{_RATE}={new * (2 if new > old else 0.5):.3g}"
                return {rate: Idea(rate, gain=won / 2, cost=1)} if won > 0 else {}
        return {}

    def _mean_merit(self, runs: Runs) -> float:
        return fmean(self.judge.merit([run]) for run in runs)

    def seconds_to_repeat(self, run: FinishedRun) -> float:
        """Its own time, and the least that a job has taken to start. A first stage is not trained again."""
        starts = [attempt.seconds - other.result.seconds for other, attempt in self.contenders().items()]
        return run.result.seconds + min((seconds for seconds in starts if seconds > 0), default=1)

    def _is_open(self, idea: Idea) -> bool:
        """Whether the user has left its keys to the search."""
        keys = list(map(key_of, idea.set.split()))
        values = flatten(vars(self.config))
        is_set = any(values.get(key) != DEFAULTS.get(key) for key in keys if key != _RATE)  # each task has a rate
        keys += [_RATE] if idea.lr_factor else []
        typed = {key.removeprefix(f"per_task.{self.name.replace('/', '__')}.") for key in self._request.keys}
        return not is_set and not any(name == key or name.startswith(f"{key}.") for name in typed for key in keys)


def _idea(name: str, entry: object) -> Idea:
    try:
        idea = TypeAdapter(Idea).validate_python(entry)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, ("tune.ideas", name, *fault["loc"])))
        raise UserError(f"{key}: {fault['msg']}. An idea has `set` and `gain`, and may have `cost`.") from None
    if fixed := [key for key in map(key_of, idea.set.split()) if _SHARED_KEYS.fullmatch(key)]:
        raise UserError(f"tune.ideas.{name} sets {fixed[0]}, but a task's runs must share their data and their metric.")
    return idea
