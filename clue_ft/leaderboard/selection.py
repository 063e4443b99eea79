"""Which of a task's runs make its file: the best config's best run, an ensemble, or the final fit on train and dev."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from clue_ft.results.finished import FinishedRun, SeedGroup, group_seeds
from clue_ft.results.folder import Provenance, RunFolder
from clue_ft.results.ranking import can_compare, passed_over, ranked
from clue_ft.utils.errors import UserError, some
from clue_ft.utils.files import checksum, digest
from clue_ft.utils.values import group_by

_DATA_KEYS = ("train_file", "dev_file", "limit_train")
_OF_A_FINAL_FIT = ("data.train_on_dev", "data.folds", "train.stop_at")  # in which it may differ from its scored twin

Predicted = dict[FinishedRun, Provenance]  # the runs that hold one file of the zip, and what each made it from


@dataclass
class Selection:
    name: str  # of the file
    provenance: Provenance
    members: list[FinishedRun]
    group: SeedGroup  # the best by its mean over seeds
    best_single: FinishedRun  # of all the runs on the same data
    notes: list[str] = field(default_factory=list)


def choose(
    runs: Sequence[FinishedRun], name: str, select: str = "best", every_config: bool = False
) -> Selection | None:
    """A config's mean counts all its seeds, also those without test predictions."""
    predicted = _find_predictions(runs, name)
    official = {run for run in predicted if not predicted[run].unofficial}
    everything = group_seeds(runs)
    order = ranked(everything, first=lambda group: official.intersection(group.runs))
    groups = [group for group in order if predicted.keys() & group.runs]
    if not groups:
        return None

    def run_rank(run: FinishedRun) -> tuple[bool, int, float]:
        return run in official, predicted[run].rows, run.score or 0.0

    def data_of(run: FinishedRun) -> tuple[str, str, bool]:
        return run.data_key, predicted[run].fingerprint, run in official

    finals = [group for group in groups if _is_final(group)]
    is_final = bool(finals) and (select == "final" or groups[0] in finals)
    group, notes = _final_fit(finals, everything) if is_final else (groups[0], [])
    leader = max((run for run in group.runs if run in predicted), key=run_rank)
    alike = [run for run in predicted if data_of(run) == data_of(leader)]
    selection = Selection(name, predicted[leader], [leader], group, max(alike, key=run_rank), notes)
    if is_final and select != "best":  # no score can tell its seeds apart
        selection.members = SeedGroup([run for run in group.runs if run in alike]).seeds
    elif select in ("ensemble", "weighted"):
        _add_members(selection, alike, len(predicted), every_config or select == "weighted")
    elif select == "final":
        notes.append("no run has data.train_on_dev=true, so the best run is packed")
    if not is_final:
        notes += [f"passed over {phrase}" for phrase in passed_over(group, everything)]
        notes += _luck(group, groups) + _choosing(group, groups, selection.members)
    if leader.caveats:
        notes.append("; ".join(leader.caveats))
    if seen := next(filter(None, (run.unlabeled_caveat("test") for run in selection.members)), None):
        notes.append(f"test: {seen}")
    return selection


def _find_predictions(runs: Sequence[FinishedRun], name: str) -> Predicted:
    """Of a cross-validation, every fold must have predicted the same examples."""
    found = {}
    for run in runs:
        made = [provenance for part in run.parts if (provenance := _provenance(part.folder, name))]
        if len(made) == len(run.parts) and len({provenance.fingerprint for provenance in made}) == 1:
            found[run] = max(made, key=lambda provenance: bool(provenance.unofficial))
    return found


def _provenance(folder: RunFolder, name: str) -> Provenance | None:
    provenance, file = folder.provenance().get(name), folder.path / name
    if provenance is None or not file.is_file():
        return None
    changed = checksum(file) != provenance.sha256
    return replace(provenance, unofficial=f"{file} has been changed since it was predicted") if changed else provenance


def _add_members(selection: Selection, alike: list[FinishedRun], candidates: int, every_config: bool) -> None:
    """A grid holds poor configs too, so by default each model is represented by its best."""
    usable = group_seeds(alike)
    chosen = usable if every_config else [ranked(of_model)[0] for of_model in group_by(usable, _model).values()]
    selection.members = [run for group in chosen for run in group.seeds]
    left_out = {
        "on other data": candidates - len(alike),
        "of a model's weaker configs": sum(len(other.runs) for other in usable if other not in chosen),
    }
    selection.notes += [f"left out {count} {why}" for why, count in left_out.items() if count]


def _model(group: SeedGroup) -> tuple[object, ...]:
    run = group.best
    return run.model_fingerprint, run.result.num_layers, run.result.head


def _is_final(group: SeedGroup) -> bool:
    return group.best.config["data.train_on_dev"]


def _final_fit(finals: list[SeedGroup], groups: Sequence[SeedGroup]) -> tuple[SeedGroup, list[str]]:
    """It has no score, so it is judged by the runs of the same recipe that kept dev apart."""

    def recipe(group: SeedGroup) -> str:
        run = group.best
        settings = {key: value for key, value in run.settings.items() if key not in _OF_A_FINAL_FIT}
        return digest([run.origin, settings, [run.config[f"data.{key}"] for key in _DATA_KEYS]])

    by_recipe = {recipe(group): group for group in reversed(finals)}
    for twin in ranked(group for group in groups if group.mean is not None and not group.best.leak):
        if final := by_recipe.get(recipe(twin)):
            caveats = "".join(f"; {caveat}" for caveat in twin.best.caveats)
            notes = [f"a final fit. Its recipe scores {twin.mean:.2f} in {twin.best.folder.path.name}{caveats}"]
            others = some(other.best.folder.path.name for other in finals if other is not final)
            if others:
                notes.append(f"passed over {others}: final fits of other recipes")
            return final, notes
    if len(finals) > 1:
        raise UserError(
            f"{finals[0].task} has {len(finals)} configs that trained on dev, and no dev score to choose by: "
            "no honest run differs from one of them in data.train_on_dev alone. "
            f"Name the runs of one: {some(group.best.folder.path for group in finals)}."
        )
    return finals[0], []


def _choosing(group: SeedGroup, groups: Sequence[SeedGroup], members: Sequence[FinishedRun]) -> list[str]:
    """Notes on what the dev score was used to choose."""
    tried = sum(can_compare(group, other) for other in groups)
    notes = [f"the config's mean is without seed {run.seed}, which tune chose on" for run in group.set_aside]
    if trials := max(run.search_size for run in members):
        notes.append(f"its dev score was used to choose among {trials} trials of tune, which flatters it")
    elif tried > 1 and group.mean is not None:
        notes.append(f"the best of {tried} configs by this same dev score, which flatters it")
    return notes


def _luck(group: SeedGroup, groups: Sequence[SeedGroup]) -> list[str]:
    comparable = [other for other in groups if other.best.dev_key == group.best.dev_key]
    rivals = [other for other in comparable if len(other.seeds) > 1 and other.mean is not None]
    if len(group.seeds) > 1 or not rivals:
        return []
    rival = ranked(rivals)[0]
    return [
        f"the best config has one seed, and may be lucky. That of {rival.best.folder.path} "
        f"has {rival.mean:.2f} over {len(rival.seeds)} seeds."
    ]
