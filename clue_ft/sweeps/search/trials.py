"""Searching one task's settings with Optuna. Each trial is an ordinary run."""

import logging
import shlex
import signal
import time
from dataclasses import asdict, replace
from itertools import chain, count
from pathlib import Path

import optuna
from hydra import compose
from optuna.trial import FrozenTrial, TrialState
from tabulate import tabulate

from clue_ft.config.overrides import as_overrides, parse
from clue_ft.config.schema import Config
from clue_ft.config.validation import check_ranges
from clue_ft.data.leaks import copy_hashes, measure_leak
from clue_ft.data.splits import load_split
from clue_ft.launch.job import Job
from clue_ft.pipeline.configure import to_config, tune_settings
from clue_ft.pipeline.inputs import SplitLoader, load_inputs
from clue_ft.plugins.loading import load_plugins
from clue_ft.plugins.plugin import name_of
from clue_ft.results.finished import FinishedRun, SeedGroup, sound_runs
from clue_ft.results.folder import RunFolder
from clue_ft.results.naming import chosen_settings, safe_name
from clue_ft.results.ranking import passed_over, ranked
from clue_ft.results.tuned import mark_as_trial
from clue_ft.sweeps.search.request import Request, is_search_key, key_of, merged
from clue_ft.sweeps.search.space import build_space, corners, describe, point_overrides, suggest
from clue_ft.sweeps.search.storage import open_study, running
from clue_ft.sweeps.survey import Survey
from clue_ft.sweeps.weights import WeightKeeper
from clue_ft.utils.console import quietly
from clue_ft.utils.errors import Interrupted, Pruned, UserError, some
from clue_ft.utils.files import digest
from clue_ft.utils.values import flatten

log = logging.getLogger(__name__)

_EVALUATIONS = 4  # a trial's least, so that even one epoch can be pruned
_RUNGS = 10  # trials of any length are compared at the same tenths of their updates
_RANDOM_TRIALS = 5
_FAILURES_IN_A_ROW = 3
_FRESH_SEEDS = 3
_LEAK_PENALTY = 1e6  # so that the sampler ranks a trial below any with less of a leak


class Trials:
    """Needs a Hydra session."""

    def __init__(
        self, overrides: list[str], config_dir: Path | None, job: Job | None = None, load: SplitLoader = load_split
    ) -> None:
        """Each trial is trained as `job` would be, with its own config."""
        self._job = job
        self._config_dir = config_dir
        parsed = parse(as_overrides(overrides))
        pinned = {text: o.key_or_group for text, o in zip(overrides, parsed, strict=True) if not o.is_sweep_override()}
        composed = compose("config", as_overrides(list(pinned), config_dir))
        self._settings = tune_settings(composed)
        self._space = build_space(self._settings.space, parsed)

        self._pinned = [text for text, key in pinned.items() if not is_search_key(key)]
        scheduled = "train.min_evaluations" in (*pinned.values(), *self._space) or composed.train.eval_every
        is_too_rare = self._settings.prune and not scheduled and composed.train.min_evaluations < _EVALUATIONS
        self._added = [f"train.min_evaluations={_EVALUATIONS}"] if is_too_rare else []
        self._pinned += self._added
        self._keep = None if job else composed.sweep.keep_weights  # a larger search keeps the weights that it needs
        check_ranges({"tune.trials": self._settings.trials, "sweep.keep_weights": self._keep})
        # A value that cannot work is reported now, and not when some trial draws it.
        configs = [self._configure(point_overrides(point)) for point in corners(self._space)]
        _check_comparable(configs, load)
        self._base = configs[0]
        self._sources = {name: code for config in configs for name, code in _sources(config).items()}
        self._output_dir = Path(self._base.output_dir)
        self._keeper = WeightKeeper(self._output_dir / ".tune")
        self._failures: list[str] = []  # since the last trial that worked

    @classmethod
    def around(
        cls, request: Request, words: list[str], recipe: list[str], job: Job, load: SplitLoader = load_split
    ) -> "Trials":
        """Trials that change a recipe's rates and whatever else the space holds. `words` pick the task."""
        searched = {*flatten(request.settings_for(words).space), *map(key_of, request.ranges)} - set(
            map(key_of, request.pinned)
        )
        kept = [text for text in recipe if key_of(text) not in searched]
        return cls(merged(request.pinned, words, kept, request.ranges), request.config_dir, job, load)

    def one(self, search: str, number: int) -> tuple[list[str], RunFolder | None]:
        """The overrides of the trial that has this number in a larger search, and its run unless it is pruned."""
        settings = self._settings
        name = f"{search}-{self._identity()[:10]}"
        with open_study(name, settings.storage, self._output_dir, settings.prune) as study:

            def objective(trial: optuna.Trial) -> float:
                trial.set_user_attr("number", number)
                return self._trial(trial)

            def ended() -> list[FrozenTrial]:
                trials = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE, TrialState.PRUNED])
                return [trial for trial in trials if trial.user_attrs.get("number") == number and _is_there(trial)]

            if not ended():  # or the search was killed before it heard of the end
                study.optimize(objective, n_trials=1)
            trial = ended()[-1]
        folder = trial.user_attrs.get("folder")
        return [*self._added, *point_overrides(trial.params)], folder and RunFolder(Path(folder))

    def run(self) -> str:
        """Goes on with the study that asked the same question, or else begins one."""
        settings = self._settings
        identity = self._identity()
        usual = safe_name(f"{self._base.task.name}-{self._base.model.name[:50]}-{identity[:10]}")
        names = [settings.name] if settings.name else chain([usual], (f"{usual}-{number}" for number in count(2)))
        for name in names:
            with open_study(name, settings.storage, self._output_dir, settings.prune) as study, self._keeper:
                if study.user_attrs.get("identity", identity) == identity and self._is_current(study):
                    study.set_user_attr("identity", identity)
                    self._search(study)
                    return self._account(study)
        raise UserError(
            f"The study {settings.name} has other settings, data, model, code or space. Set another tune.name."
        )

    def _search(self, study: optuna.Study) -> None:
        self._mark_trials(study)
        for folder in _finished_here(study):
            self._keeper.add(folder, self._keep)
        while _count(study) < self._settings.trials:
            study.optimize(self._trial, n_trials=1, catch=[UserError])
            self._mark_trials(study)
            if len(self._failures) == _FAILURES_IN_A_ROW:
                raise UserError(f"{_FAILURES_IN_A_ROW} trials in a row failed:\n  " + "\n  ".join(self._failures))

    def _is_current(self, study: optuna.Study) -> bool:
        """Whether each finished trial's values still lead to its run, whose name covers all that affects a score."""
        survey = Survey()
        with quietly(logging.ERROR):
            for folder, trial in _finished_here(study).items():
                now = survey.drafts(self._configure(point_overrides(trial.params)))[-1].folder
                if now is None or now.path.name != folder.path.name:
                    return False
        return True

    def _mark_trials(self, study: optuna.Study) -> None:
        trials = _count(study)
        for folder in _finished_here(study):
            mark_as_trial(folder, trials)

    def _identity(self) -> str:
        """Hashes the data, the checkpoint and the plug-ins, so that scores from different ones never meet."""
        config = self._base
        fingerprints = load_inputs(config).fingerprints
        if "dev" not in fingerprints:
            raise UserError("tune chooses by the dev score, so data.limit_dev cannot be 0, nor data.train_on_dev true.")
        fingerprints.pop("test", None)
        return digest([chosen_settings(flatten(asdict(config))), fingerprints | self._sources, describe(self._space)])

    def _configure(self, chosen: list[str]) -> Config:
        return to_config(compose("config", as_overrides([*self._pinned, *chosen], self._config_dir)))

    def _trial(self, trial: optuna.Trial) -> float:
        # One seed for all would make each worker, and each resumed search, draw the same first trials.
        seed = (self._base.seed * 100_003 + trial.number) % 2**32
        trial.study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
        reported: set[int] = set()

        def pruner(fraction: float, score: float) -> bool:
            if (rung := int(fraction * _RUNGS + 1e-9)) in reported or not rung:
                return False
            reported.add(rung)
            trial.report(score, rung)
            # A leaked trial's scores would raise the median, and have honest trials pruned.
            return trial.should_prune() and not any(other.user_attrs.get("leak") for other in trial.study.trials)

        with running(trial, self._output_dir):
            chosen = point_overrides(suggest(trial, self._space))
            started = time.perf_counter()
            log.info("\nTrial %d: %s", trial.number, " ".join(chosen))
            try:
                config = self._configure(chosen)
                if edited := [name for name, code in _sources(config).items() if code != self._sources.get(name)]:
                    raise UserError(f"{edited[0]} was edited during the search. Run the command again for a new study.")
                job = self._job or Job(config)
                config.tracker.group = job.config.tracker.group or trial.study.study_name
                folder = replace(job, config=config, pruner=pruner).run()
            except Pruned:
                self._failures.clear()
                raise optuna.TrialPruned from None
            except UserError as error:
                log.warning("%s", error)
                trial.set_user_attr("error", str(error))
                self._failures.append(f"{' '.join(chosen)}: {error}")
                raise
            except KeyboardInterrupt:  # Optuna would call the trial failed, and it would not be resumed
                raise Interrupted(signal.SIGINT) from None
            finally:
                trial.set_user_attr("seconds", round(time.perf_counter() - started, 1))
        self._failures.clear()
        trial.set_user_attr("folder", str(folder.path.absolute()))
        self._keeper.add(folder, self._keep)
        run = FinishedRun(folder)
        assert run.score is not None
        trial.set_user_attr("score", run.score)
        trial.set_user_attr("leak", run.leak)
        merit = run.score if run.result.choosing_score is None else run.result.choosing_score
        return merit - _LEAK_PENALTY * run.leak

    def _account(self, study: optuna.Study) -> str:
        # A failed trial without an error was killed, and has been run again under another number.
        trials = [t for t in study.get_trials() if t.state != TrialState.FAIL or "error" in t.user_attrs]
        rows = [
            (t.number, _fate(t), _score(t), t.user_attrs.get("seconds"), " ".join(point_overrides(t.params)))
            for t in trials
        ]
        table = tabulate(rows, ("trial", "state", "dev", "seconds", "settings"), floatfmt=("", "", ".2f", ".0f"))
        if not any(trial.state == TrialState.COMPLETE for trial in trials):
            return f"\n{table}\nNo trial of {study.study_name} has finished yet. Other workers are running them."
        best, notes = _best_trial(study)
        leaked = ", which is leaked" if best.user_attrs.get("leak") else ""
        fresh = [str(seed) for seed in range(1, _FRESH_SEEDS + 2) if seed != self._base.seed][:_FRESH_SEEDS]
        search_path = ["--config-dir", str(self._config_dir)] if self._config_dir else []
        return (
            f"\n{table}\n\n{notes}Study {study.study_name}: the best is trial {best.number}, "
            f"with dev {_score(best):.2f}{leaked}, in {best.user_attrs['folder']}\n"
            f"The best of many flatters itself. Add seed={','.join(fresh)} to its command for a fair score:\n"
            + shlex.join(["clue-ft", *search_path, *self._pinned, *point_overrides(best.params)])
        )


def _check_comparable(configs: list[Config], load: SplitLoader) -> None:
    """The sampler and the pruner compare all trials, so each needs the same dev set, and no more of it in train."""

    def contest(config: Config) -> object:
        train, dev = (load(config.task, config.data, name) for name in ("train", "dev"))
        hashes = copy_hashes(train.examples if train else [])
        return dev and (dev.fingerprint, measure_leak(config.task, train, dev, hashes).leaked)

    distinct = {digest(asdict(config.data) | {"max_length": None}): config for config in configs}
    if len(distinct) > 1 and len(set(map(contest, distinct.values()))) > 1:
        keys = [key for key in vars(configs[0].data) if len({str(getattr(c.data, key)) for c in configs}) > 1]
        raise UserError(
            f"tune cannot search over {some(f'data.{key}' for key in keys)}, since trials must be comparable: "
            "these values change the dev set, or put it into train."
        )


def _best_trial(study: optuna.Study) -> tuple[FrozenTrial, str]:
    """With notes on those that could not compete, such as for a first stage that trained on dev."""
    finished = study.get_trials(states=[TrialState.COMPLETE])
    trials = {Path(trial.user_attrs["folder"]): trial for trial in reversed(finished)}
    folders = [RunFolder(path) for path in sorted(trials, key=lambda path: trials[path].number)]
    if not all(folder.finished for folder in folders):  # another machine has them
        return study.best_trial, ""
    best, *others = ranked(SeedGroup([run]) for run in sound_runs(folders))
    return trials[best.best.folder.path], "".join(f"Passed over {text}.\n" for text in passed_over(best, others))


def _sources(config: Config) -> dict[str, str]:
    """The fingerprint of each plug-in's code, by its import path."""
    return {name_of(plugin.target): plugin.fingerprint for plugin in load_plugins(config).values()}


def _finished_here(study: optuna.Study) -> dict[RunFolder, FrozenTrial]:
    """The finished trials whose runs this machine can see."""
    trials = {RunFolder(Path(t.user_attrs["folder"])): t for t in study.get_trials(states=[TrialState.COMPLETE])}
    return {folder: trial for folder, trial in trials.items() if folder.finished}


def _is_there(trial: FrozenTrial) -> bool:
    return trial.state == TrialState.PRUNED or RunFolder(Path(trial.user_attrs["folder"])).finished


def _score(trial: FrozenTrial) -> float | None:
    return trial.user_attrs.get("score", trial.value)


def _count(study: optuna.Study) -> int:
    return len(study.get_trials(deepcopy=False, states=[TrialState.COMPLETE, TrialState.PRUNED, TrialState.RUNNING]))


def _fate(trial: FrozenTrial) -> str:
    if trial.state == TrialState.PRUNED and trial.last_step:
        return f"pruned after {trial.last_step / _RUNGS:.0%}"
    if trial.user_attrs.get("leak"):
        return "finished, leaked"
    return {TrialState.COMPLETE: "finished", TrialState.FAIL: "failed"}.get(trial.state, trial.state.name.lower())
