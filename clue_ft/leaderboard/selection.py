"""Which of a task's runs make its file: the best config's best run, or an ensemble."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from clue_ft.results.finished import FinishedRun, SeedGroup, group_seeds
from clue_ft.results.folder import Provenance
from clue_ft.utils.files import checksum
from clue_ft.utils.values import group_by

Predicted = dict[FinishedRun, Provenance]  # the runs that hold one file of the zip, and what each made it from


@dataclass
class Selection:
    name: str  # of the file
    provenance: Provenance
    members: list[FinishedRun]
    config: SeedGroup  # the best by its mean over seeds
    best_single: FinishedRun  # of all the runs on the same data
    notes: list[str] = field(default_factory=list)


def _find_predictions(runs: Sequence[FinishedRun], name: str) -> Predicted:
    found = {}
    for run in runs:
        provenance, file = run.folder.provenance().get(name), run.folder.path / name
        if provenance is not None and file.is_file():
            if checksum(file) != provenance.sha256:
                provenance = replace(provenance, unofficial=f"{file} has been changed since it was predicted")
            found[run] = provenance
    return found


def choose(runs: Sequence[FinishedRun], name: str, ensemble: bool, every_config: bool = False) -> Selection | None:
    """A config's mean counts all its seeds, also those without test predictions."""
    predicted = _find_predictions(runs, name)
    configs = [config for config in group_seeds(runs) if any(run in predicted for run in config.runs)]
    if not configs:
        return None

    def run_rank(run: FinishedRun) -> tuple[bool, int, float]:
        return not predicted[run].unofficial, predicted[run].rows, run.score or 0.0

    def best_run(config: SeedGroup) -> FinishedRun:
        return max((run for run in config.runs if run in predicted), key=run_rank)

    config = max(configs, key=lambda config: (not predicted[best_run(config)].unofficial, *config.rank))
    leader = best_run(config)

    def data_of(run: FinishedRun) -> tuple[str, str, bool]:
        return run.data_key, predicted[run].fingerprint, not predicted[run].unofficial

    alike = [run for run in predicted if data_of(run) == data_of(leader)]
    selection = Selection(name, predicted[leader], [leader], config, max(alike, key=run_rank))
    if ensemble:
        usable = group_seeds(alike)
        # A grid holds poor configs too, so each model is represented by its best.
        by_model = group_by(usable, _model).values()
        chosen = usable if every_config else [max(of_model, key=lambda config: config.rank) for of_model in by_model]
        selection.members = [run for config in chosen for run in config.seeds]
        left_out = {
            "on other data": len(predicted) - len(alike),
            "of a model's weaker configs": sum(len(other.runs) for other in usable if other not in chosen),
        }
        selection.notes += [f"left out {count} {why}" for why, count in left_out.items() if count]
    rivals = [c for c in configs if c.best.dev_key == leader.dev_key and len(c.seeds) > 1 and c.mean is not None]
    if len(config.seeds) == 1 and rivals:
        rival = max(rivals, key=lambda other: other.rank)
        selection.notes.append(
            f"the best config has one seed, and may be lucky. That of {rival.best.folder.path} "
            f"has {rival.mean:.2f} over {len(rival.seeds)} seeds."
        )
    if leader.caveats:
        selection.notes.append("; ".join(leader.caveats))
    return selection


def _model(config: SeedGroup) -> tuple[object, ...]:
    run = config.best
    return run.checkpoint, run.result["num_layers"], run.result["head"]
