"""A command's runs as they would be trained, and those that cannot be."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from clue_ft.config.schema import Config, DataConfig, TaskConfig
from clue_ft.data.splits import Split, load_split
from clue_ft.launch.job import Draft, Job, check_run
from clue_ft.launch.stages import STAGE_KEYS
from clue_ft.pipeline.configure import to_config
from clue_ft.pipeline.run_folder import choose_folder
from clue_ft.sweeps.grid import PLAIN_KEYS, composed_jobs
from clue_ft.utils.errors import UserError
from clue_ft.utils.values import flatten

# A family is the jobs that differ in these keys alone. They have the same inputs and first stages, and pass one check.
_WITHIN_FAMILY = PLAIN_KEYS - {
    *STAGE_KEYS,
    *("train.teacher", "train.class_weights", "train.label_smoothing", "train.stop_at", "train.auxiliary"),
}


class Invalid(NamedTuple):
    name: str
    cause: str


class Survey:
    """Reads each split once, and each family's inputs once."""

    def __init__(self) -> None:
        self._splits: dict[str, Split | None] = {}
        self._families: dict[str, list[Draft]] = {}
        self._faults: dict[int, str | None] = {}  # by the id of a draft's inputs, which its family shares
        self._masked_models: set[str] = set()

    def runs(self, overrides: list[str]) -> Iterator[Draft | Invalid]:
        """Yield each job's runs. A first stage comes once for each job that needs it. Needs a Hydra session."""
        for swept, composed in composed_jobs(overrides):
            try:
                config = to_config(composed)
                drafts = self.drafts(config)
            except UserError as error:
                yield Invalid(swept, str(error))
                continue
            for draft in drafts:
                name = draft.name if draft.is_stage else f"{swept or f'task={config.task.name}'} {draft.name}".strip()
                cause = None if draft.is_done else self._fault(draft)
                yield Invalid(name, cause) if cause else draft._replace(name=name)

    def drafts(self, config: Config) -> list[Draft]:
        """Return `Job(config).drafts()`, less the run with dev held out that a finished final fit no longer needs."""
        family = settings_without(config, _WITHIN_FAMILY)
        if family not in self._families:
            self._families[family] = Job(config).drafts(self.load)
        drafts = [draft if draft.is_stage else _varied(draft, config) for draft in self._families[family]]
        if drafts[-1].is_done:
            return [draft for draft in drafts if draft.is_stage or draft is drafts[-1]]
        return drafts

    def checked(self, config: Config) -> list[Draft]:
        """The same, but raises the first fault that would stop one of them."""
        drafts = self.drafts(config)
        for draft in drafts:
            if not draft.is_done and (cause := self._fault(draft)):
                raise UserError(cause)
        return drafts

    def _fault(self, draft: Draft) -> str | None:
        if id(draft.inputs) not in self._faults:
            self._faults[id(draft.inputs)] = self._check(draft)
        return self._faults[id(draft.inputs)]

    def _check(self, draft: Draft) -> str | None:
        """Loads weights only to see that they hold a masked-LM head, if the run needs one."""
        model = repr(draft.config.model)
        try:
            head = check_run(draft.config, draft.inputs)
            if draft.inputs.head_traits.needs == "masked_lm" and model not in self._masked_models:
                head.build(head.backbone)
                self._masked_models.add(model)
        except UserError as error:
            return str(error)
        return None

    def load(self, task: TaskConfig, data: DataConfig, name: str) -> Split | None:
        if (key := repr((task, data, name))) not in self._splits:
            self._splits[key] = load_split(task, data, name)
        return self._splits[key]


def settings_without(config: Config, keys: Collection[str]) -> str:
    """A text that is the same for configs that differ in these keys alone."""
    return repr({key: value for key, value in flatten(vars(config)).items() if key not in keys})


def _varied(draft: Draft, config: Config) -> Draft:
    """The same run for another config of its family."""
    config = replace(config, model=draft.config.model, data=draft.config.data)
    return draft._replace(config=config, folder=draft.folder and choose_folder(config, draft.inputs))
