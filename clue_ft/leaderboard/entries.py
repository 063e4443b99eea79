"""One file of the zip: a run's own predictions, or an average of several runs' scores."""

from collections.abc import Sequence
from dataclasses import dataclass

from clue_ft.answers.scores import Scores
from clue_ft.answers.submission import format_answers
from clue_ft.data.io.records import Document
from clue_ft.leaderboard.boards import Slot
from clue_ft.leaderboard.predictions import read_predictions
from clue_ft.leaderboard.selection import Selection
from clue_ft.leaderboard.weighting import fit_weights
from clue_ft.results.dev import dev_examples, dev_scores
from clue_ft.results.finished import FinishedRun, group_seeds
from clue_ft.utils.errors import MissingData, UserError


@dataclass
class Entry:
    name: str
    slot: Slot
    selection: Selection
    content: bytes
    dev: float | None  # with fitted weights, on examples that did not fit them
    weights: dict[FinishedRun, float]
    equal_weights_dev: float | None = None


def make_entry(packed_as: str, slot: Slot, selection: Selection, data_dir: str | None, weighted: bool = False) -> Entry:
    members, first = selection.members, selection.members[0]
    content = (first.folder.path / selection.name).read_bytes()
    weights = dict.fromkeys(members, 1 / len(members))
    entry = Entry(packed_as, slot, selection, content, first.score, weights, first.score)
    if first.split and not (slot.split or first.result.steps == 0):
        selection.notes.append(f"trained on data.split={first.split}")
    if len(first.parts) > 1:
        selection.notes.append(f"an ensemble of {len(first.parts)} folds, whose dev score is out of fold")
    if len(members) > 1 and first.score is not None:
        try:
            (_fit if weighted else _score)(entry, data_dir)
        except MissingData as error:
            if weighted:
                raise UserError(f"{slot}: the weights are fitted on dev. {error}") from error
            entry.dev = None
            selection.notes.append(f"the ensemble has no dev score. {error}")
    if len(members) > 1 or len(first.parts) > 1:
        entry.content = _average_predictions(entry).encode()
    return entry


def _score(entry: Entry, data_dir: str | None) -> None:
    members, first = entry.selection.members, entry.selection.members[0]
    if not first.has_builtin_metric:
        raise MissingData(f"Its metric, {first.result.metric}, needs code that `submit` does not import.")
    answers = first.answer_type.decode(_mean_on_dev(members))
    entry.dev = first.stored_metric[1](answers, dev_examples(first, data_dir))


def _fit(entry: Entry, data_dir: str | None) -> None:
    """A config's seeds share a weight, since fewer weights overfit less, unless it is the only config."""
    members, first = entry.selection.members, entry.selection.members[0]
    groups = [group.seeds for group in group_seeds(members)]
    if len(groups) == 1:
        groups = [[run] for run in members]
    name, metric = first.stored_metric
    scores = [_mean_on_dev(group) for group in groups]
    fitted = fit_weights(scores, dev_examples(first, data_dir), first.answer_type, metric)
    entry.weights = {run: w / len(group) for group, w in zip(groups, fitted.weights, strict=True) for run in group if w}
    entry.dev, entry.equal_weights_dev = fitted.held_out, fitted.equal
    if not first.has_builtin_metric:
        entry.selection.notes.append(f"weights and scores are by {name}, since {first.result.metric} needs its code")
    if fitted.held_out < fitted.equal:
        entry.selection.notes.append("equal weights do better. Consider --select ensemble")


def _average_predictions(entry: Entry) -> str:
    name, task, first = entry.selection.name, entry.slot.task, entry.selection.members[0]
    # Saved scores hold ids as text, and the file has them as the leaderboard wants them.
    ids = read_predictions(Document(str(first.folder.path / name), entry.content.decode()), task).ids
    shares = {part: weight / len(run.parts) for run, weight in entry.weights.items() for part in run.parts}
    scores = [Scores.load(part.folder.test_scores_file(name), len(ids)) for part in shares]
    return format_answers(task, ids, first.answer_type.decode(first.answer_type.ensemble(scores, [*shares.values()])))


def _mean_on_dev(runs: Sequence[FinishedRun]) -> Scores:
    return runs[0].answer_type.ensemble([dev_scores(run) for run in runs])
