"""The search: each task's default recipe, and then always the move that adds most to the mean score in an hour."""

import logging
import math
import time
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from clue_ft.config.overrides import hydra_session
from clue_ft.launch.job import Draft, Job
from clue_ft.launch.packing import check_packable
from clue_ft.launch.series import free_last_job
from clue_ft.pipeline.inputs import load_inputs
from clue_ft.results.naming import run_name
from clue_ft.sweeps.plan import PlannedRun, Planner
from clue_ft.sweeps.search.costs import Quote, cut_to_fit, duration
from clue_ft.sweeps.search.ledger import DEFAULT, TRIAL, Attempt, Ledger, locked
from clue_ft.sweeps.search.outcome import Outcome
from clue_ft.sweeps.search.request import Request, key_of, merged
from clue_ft.sweeps.search.rounds import Launcher, Order
from clue_ft.sweeps.search.space import NothingToSearch
from clue_ft.sweeps.search.task import Move, TaskSearch
from clue_ft.sweeps.search.trials import Trials
from clue_ft.sweeps.survey import Survey
from clue_ft.utils.console import quietly
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import digest
from clue_ft.utils.values import show_duration

_RESERVE = 0.33  # of dev
_CUT = "train.max_steps"
_GAIN_OF_THE_WHOLE_RECIPE = 10  # points over a cut one, so that it comes before any other move
# Shares of the budget.
_FOR_DEFAULTS = 0.85  # of what is left, since no deadline stops them
_DEADLINE = 1.04
_LEAST_MARGIN = 1.4  # on the budget that a refusal names, since timings vary
_MOST_IN_A_ROUND = 4  # times the jobs that run at once

log = logging.getLogger(__name__)


class Search:
    def __init__(self, request: Request, started: float) -> None:
        self._request = request
        self._started = started
        self._budget = math.inf if request.budget is None else request.budget
        self._survey = Survey()
        self._planner = Planner()
        self._quotes: dict[tuple[str, ...], Quote] = {}
        request.warn_of_unused_sweeps()
        log.info("Checking every task before the first run starts.")
        with quietly(logging.WARNING):
            self._tasks = [self._open_task([word]) for word in request.tasks] or [self._open_task([])]
            for encoder in request.encoders[1:]:  # a mistyped name should not wait for the defaults
                self._drafts(self._tasks[0], [encoder])
            self._launcher = Launcher(request, [draft for task in self._tasks for draft in self._drafts(task, [])])
        if len({task.name for task in self._tasks}) < len(self._tasks):
            raise UserError("Each task of a search needs a name of its own.")
        self._name = f"search-{self._identity()[:10]}"
        self._file = Path(self._tasks[0].config.output_dir) / ".tune" / f"{self._name}.json"

    def run(self) -> str:
        """Returns the account to show."""
        with locked(self._file):
            ledger = self._open_ledger()
            outcome = Outcome(self._request, self._tasks)
            if not ledger.attempts and outcome.file.exists():
                log.warning("This is a new search, which will replace %s and any zip of the last one.", outcome.file)
            if attempts := self._first_round() or self._next_round():
                with ledger.counting_time():
                    while attempts:
                        self._train(attempts)
                        outcome.update()
                        attempts = self._next_round() if self._left > 0 else []
            outcome.update()
            return outcome.account(ledger.seconds)

    def plan(self) -> list[PlannedRun]:
        """The round that would come next. Nothing is written."""
        self._open_ledger()
        runs = []
        for attempt in self._first_round() or self._next_round():
            words = [*attempt.recipe, f"seed={attempt.seed}"]
            with quietly(logging.WARNING):
                for draft in self._drafts(self._task_of(attempt), words):
                    name = draft.name or f"{attempt.task}: {' '.join([attempt.move, *attempt.recipe])}"
                    runs.append(self._planner.planned(draft._replace(name=name)))
        return runs

    # Setting up

    def _open_task(self, chosen: list[str]) -> TaskSearch:
        request = self._request
        words = [*chosen, *request.encoders[:1]]
        config = request.configure(words)
        if config.data.folds:
            raise UserError("tune.budget chooses on one dev set, so leave data.folds out.")
        if not config.data.reserve:
            words.append(f"data.reserve={_RESERVE}")
            config.data.reserve = _RESERVE
        inputs = load_inputs(config, load=self._survey.load)
        if "dev" not in inputs.splits:
            raise UserError("tune chooses by the dev score, so data.limit_dev cannot be 0, nor data.train_on_dev true.")
        check_packable(config, inputs)
        task = TaskSearch(request, words, config, inputs)
        try:
            with hydra_session():
                Trials.around(request, words, [], Job(config), self._survey.load)
        except NothingToSearch:
            if request.budget is None:
                raise
            task.has_space = False
        return task

    def _identity(self) -> str:
        """Covers each task's settings, data, model and plug-ins, and what is searched, but not the budget."""
        return digest(
            [
                [run_name(task.config, task.inputs.fingerprints) for task in self._tasks],
                [[task.config.train.tapt, task.config.train.transfer, task.config.per_task] for task in self._tasks],
                [task.settings.space for task in self._tasks],
                [self._request.encoders, self._request.ranges, self._request.settings.name],
            ]
        )

    def _open_ledger(self) -> Ledger:
        self._ledger = ledger = Ledger(self._file, self._started)
        for task in self._tasks:
            task.ledger = ledger
        if any(task.current and self._has_changed(task, task.current[0]) for task in self._tasks):
            log.info("This is a new search, since something that its runs depend on has changed.")
            ledger.forget()
        for attempt in ledger.attempts:
            if attempt.state == "finished" and not (self._file.parents[1] / str(attempt.run) / "result.json").is_file():
                attempt.state = "planned"  # its folder was deleted
        return ledger

    def _has_changed(self, task: TaskSearch, attempt: Attempt) -> bool:
        with quietly(logging.ERROR):
            folder = self._drafts(task, [*attempt.recipe, f"seed={attempt.seed}"])[-1].folder
        return folder is not None and folder.path.name != attempt.run

    # Choosing

    @property
    def _left(self) -> float:
        return self._budget - self._ledger.seconds

    def _first_round(self) -> list[Attempt]:
        """The default runs that are still missing, cut to fit the budget."""
        if not self._ledger.attempts:
            self._ledger.attempts = self._defaults()
        return [attempt for task in self._tasks if not task.current for attempt in task.attempts[:1]]

    def _defaults(self) -> list[Attempt]:
        if self._request.budget is None or not self._launcher.is_local:
            return [Attempt(task.name, DEFAULT, [], task.config.seed, 0) for task in self._tasks]
        quotes = [self._quote(task, []) for task in self._tasks]
        jobs = self._launcher.jobs
        least = duration([min(quote.seconds(quote.fewest), quote.seconds()) for quote in quotes], jobs) / _FOR_DEFAULTS
        if least > self._left:
            enough = math.ceil(_LEAST_MARGIN * (self._ledger.seconds + least))
            spelled = f"{enough}s" if enough < 600 else f"{math.ceil(enough / 60)}m"
            raise UserError(
                f"tune.budget={self._request.settings.budget} is too small to train a few updates of each task and "
                f"predict with them. The least that would do on this machine is tune.budget={spelled}."
            )
        updates = cut_to_fit(quotes, _FOR_DEFAULTS * self._left, jobs)
        return [
            Attempt(task.name, DEFAULT, _cut(quote, count), task.config.seed, quote.seconds(count))
            for task, quote, count in zip(self._tasks, quotes, updates, strict=True)
        ]

    def _next_round(self) -> list[Attempt]:
        """What a stop has left unfinished, or else the best moves that keep every job busy."""
        if self._left <= 0:
            return []
        if planned := [attempt for attempt in self._ledger.attempts if attempt.state == "planned"]:
            return planned
        jobs = self._launcher.jobs
        while len(planned) < _MOST_IN_A_ROUND * jobs and (attempt := self._best_attempt(planned)):
            self._ledger.attempts.append(attempt)
            planned.append(attempt)
            estimates = [each.estimate for each in planned]
            if sum(estimates) >= jobs * max(estimates):
                break
        return planned

    def _best_attempt(self, planned: list[Attempt]) -> Attempt | None:
        """By its gain for a second. A guessed cost is measured once its move is the best, which it may then not be."""
        offers = [(task, move) for task in self._tasks for move in self._moves(task)]
        while offers:
            offers.sort(key=lambda offer: offer[1].gain / offer[1].seconds)
            task, move = offers.pop()
            try:
                if move.is_guess and self._launcher.is_local and self._request.budget is not None:
                    offers.append(
                        (task, move._replace(seconds=self._quote(task, move.recipe).seconds(), is_guess=False))
                    )
                    continue
            except UserError as error:
                log.info("%s: leaving out %s. %s", task.name, move.name, error)
                self._ledger.attempts.append(
                    Attempt(task.name, move.name, move.recipe, 0, 0, "failed", cause=str(error))
                )
                continue
            if duration([move.seconds, *(each.estimate for each in planned)], self._launcher.jobs) <= self._left:
                # Each run has a seed of its own, so that their average gains from that too. Trials share one.
                seed = task.config.seed + (0 if move.name in (DEFAULT, TRIAL) else len(task.attempts))
                return Attempt(task.name, move.name, move.recipe, seed % 2**32, move.seconds)
        return None

    def _moves(self, task: TaskSearch) -> list[Move]:
        if any((each.move, each.state) == (DEFAULT, "planned") for each in task.attempts):
            return []
        moves = task.moves([other for other in self._tasks if other is not task])
        if self._request.budget is None:
            trials = sum(each.move == TRIAL and each.state != "failed" for each in task.attempts)
            return [move for move in moves if move.name != TRIAL or trials < task.settings.trials]
        return self._longer_default(task) or moves

    def _longer_default(self, task: TaskSearch) -> list[Move]:
        """A cut default gives way to the whole recipe, or to one twice as long, once its share of the time allows."""
        if not task.current[0].recipe or any((each.move, each.state) == (DEFAULT, "failed") for each in task.current):
            return []
        quote = self._quote(task, [])
        cut = [other for other in self._tasks if other.current[0].recipe]
        share = min(1, self._launcher.jobs / len(cut))
        updates = quote.most_updates(_FOR_DEFAULTS * share * self._left)
        if updates < min(quote.updates, 2 * task.run_of(task.current[0]).result.steps):
            return []
        return [Move(DEFAULT, _cut(quote, updates), _GAIN_OF_THE_WHOLE_RECIPE, quote.seconds(updates))]

    def _quote(self, task: TaskSearch, recipe: list[str]) -> Quote:
        if (key := (task.name, *recipe)) not in self._quotes:
            log.info("Timing %s.", " ".join(key))
            with quietly(logging.WARNING):
                self._quotes[key] = Quote(self._planner, self._drafts(task, recipe), self._launcher.slowdown)
            free_last_job()
        return self._quotes[key]

    def _drafts(self, task: TaskSearch, words: list[str]) -> list[Draft]:
        return self._survey.checked(self._request.configure(merged(task.words, words)))

    # Training

    def _train(self, attempts: list[Attempt]) -> None:
        attempts = sorted(attempts, key=lambda attempt: -attempt.estimate)
        self._ledger.save()
        for part in [attempts] if self._launcher.name != "basic" else [[attempt] for attempt in attempts]:
            for attempt in part:
                self._announce(attempt)
            for attempt, ended in zip(part, self._launcher.train(list(map(self._order, part))), strict=True):
                is_needed = ended.state == "failed" and not self._task_of(attempt).current
                vars(attempt).update(vars(replace(ended, state="planned") if is_needed else ended))
            self._ledger.save()
            for attempt in part:
                self._check_competes(attempt)
        if lost := [f"  {task.name}: {task.attempts[0].cause}" for task in self._tasks if not task.current]:
            raise UserError("A default recipe has failed, so the search cannot go on:\n" + "\n".join(lost))

    def _check_competes(self, attempt: Attempt) -> None:
        task = self._task_of(attempt)
        if attempt.state != "finished":
            return
        run = task.run_of(attempt)
        if all(run.fingerprint(name) == split.fingerprint for name, split in task.inputs.splits.items()):
            if run not in task.contenders():
                log.info("%s: %s cannot compete, since it has trained on more of dev.", task.name, attempt.move)
        elif any("data." in key_of(override) for override in attempt.recipe):
            log.info("%s: %s cannot compete, since it has other data than the default.", task.name, attempt.move)
        else:
            raise UserError(f"The data of {task.name} has changed during the search. Run it again to begin a new one.")

    def _order(self, attempt: Attempt) -> Order:
        task = self._task_of(attempt)
        number = next(at for at, other in enumerate(self._ledger.attempts) if other is attempt)
        has_deadline = task.current and self._request.budget is not None  # without a default there is no result
        return Order(attempt, task.words, self._name, number, self._deadline if has_deadline else None)

    @cached_property
    def _deadline(self) -> float:
        return time.time() + _DEADLINE * self._budget - self._ledger.seconds

    def _announce(self, attempt: Attempt) -> None:
        of_budget = f" of {show_duration(self._budget)}" if self._request.budget is not None else ""
        what = attempt.move
        if attempt.move == DEFAULT and attempt.recipe:
            what += f", cut to fit the budget with {attempt.recipe[0]}"
        about = f", about {show_duration(attempt.estimate)}" if attempt.estimate else ""
        log.info("\n[%s%s] %s: %s%s.", show_duration(self._ledger.seconds), of_budget, attempt.task, what, about)

    def _task_of(self, attempt: Attempt) -> TaskSearch:
        return next(task for task in self._tasks if task.name == attempt.task)


def _cut(quote: Quote, updates: int) -> list[str]:
    return [f"{_CUT}={updates}"] if updates < quote.updates else []
