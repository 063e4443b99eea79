"""One run, top to bottom: read the data, name the run, train, score dev, predict test, write the result."""

import logging
import time
from contextlib import ExitStack
from pathlib import Path

from clue_ft import files
from clue_ft.config import Config, to_yaml
from clue_ft.data.examples import SpanExample, texts
from clue_ft.data.splits import Split
from clue_ft.errors import Pruned, UserError
from clue_ft.inputs import Inputs, load_inputs
from clue_ft.leaderboard.formats import save_test_predictions, write_predictions
from clue_ft.naming import run_name
from clue_ft.result import build_result
from clue_ft.run_folder import RunFolder
from clue_ft.scoring.scores import Scores
from clue_ft.training.assembly import load_predictor
from clue_ft.training.batching import Updates
from clue_ft.training.evaluation import DevSet, Evaluation
from clue_ft.training.heap import keeping_freed_memory
from clue_ft.training.loop import Pruner, Trainer
from clue_ft.training.methods.distillation import teacher_scores
from clue_ft.training.predictor import Predictor
from clue_ft.training.tracking import Tracker
from clue_ft.training.world import World

log = logging.getLogger(__name__)


def run(config: Config, pruner: Pruner | None = None) -> Path:
    """Skips a finished run and resumes an unfinished one. Returns the run's folder."""
    inputs = load_inputs(config)
    world = World(config.train.precision)
    with world.reporting_lost_processes(), ExitStack() as held:
        name = run_name(config, inputs.fingerprints)
        if len(set(world.gather(name))) > 1:
            raise UserError("The processes differ in their settings, data or model. Give every node the same.")
        folder = RunFolder(Path(world.gather(config.output_dir)[0]) / name)
        if world.on_main(lambda: folder.finished):
            log.info("%s is finished already.", folder.path)
            return folder.path
        predictor = load_predictor(config, inputs.checkpoint, next(iter(inputs.splits.values())).examples[0], world)
        world.on_main(lambda: held.enter_context(folder.locked()))
        if not world.on_main(lambda: folder.finished):  # another command may have got there meanwhile
            try:
                with Tracker(config, folder, active=world.is_main) as tracker, keeping_freed_memory(world.device):
                    _execute(config, inputs, predictor, folder, tracker, pruner)
            except Pruned:
                world.on_main(lambda: files.remove(folder.checkpoints))
                raise
    return folder.path


def _execute(
    config: Config, inputs: Inputs, predictor: Predictor, folder: RunFolder, tracker: Tracker, pruner: Pruner | None
) -> None:
    world, task, splits, started = predictor.world, config.task, inputs.splits, time.perf_counter()
    world.on_main(lambda: files.write_text(folder.config_file, to_yaml(config)))

    dev = DevSet(splits["dev"].examples, predictor) if "dev" in splits else None
    trainer = Trainer(config, predictor, _updates(config, inputs, predictor, folder), folder, dev, tracker, pruner)
    progress = trainer.fit()
    world.on_main(lambda: predictor.encoder.save(folder.model))

    evaluations = {"dev": trainer.best_evaluation or dev.evaluate()} if dev else {}
    if "test_public" in splits:
        evaluations["test_public"] = DevSet(splits["test_public"].examples, predictor, "test_public").evaluate()
    test_scores = _predict_test(splits, predictor, evaluations.get("test_public")) if "test" in splits else None

    def write() -> None:
        for part, own in evaluations.items():
            own.scores.save(folder.scores_file(part))
            write_predictions(folder.predictions_file(part), task, splits[part].examples, own.answers)
        if test_scores:
            name = task.test_set(config.data.test_version).submission
            save_test_predictions(folder, name, task, splits["test"], test_scores)
        result = build_result(config, splits, evaluations, progress, predictor)
        result["model_fingerprint"] = inputs.fingerprints["model"]
        result["teacher_fingerprint"] = inputs.fingerprints.get("teacher")
        result["seconds"] = round(time.perf_counter() - started, 1)
        files.write_json(folder.result_file, result)
        files.remove(folder.checkpoints)
        tracker.conclude(result)

    world.on_main(write)


def _predict_test(splits: dict[str, Split], predictor: Predictor, public: Evaluation | None) -> Scores:
    """Where the test file itself has labels, it has just been read as test_public."""

    def shown(name: str) -> list[object]:
        return [(example.id, texts(example)) for example in splits[name].examples]

    if public and shown("test") == shown("test_public"):
        return public.scores
    return predictor(splits["test"].examples, "test")


def _updates(config: Config, inputs: Inputs, predictor: Predictor, folder: RunFolder) -> Updates:
    train, teacher = inputs.splits.get("train"), None
    examples = [e for e in (train.examples if train else []) if not (isinstance(e, SpanExample) and e.span is None)]
    if train and not examples:
        raise UserError(f"No answer in {train.source} occurs in its context, so there is nothing to train on.")
    if inputs.teachers and examples:
        cache = folder.checkpoints / "teacher.npz"
        teacher = teacher_scores(inputs.teachers, examples, config.train, cache, predictor.world)
    predictor.head.counts.clear()
    updates = Updates(predictor.head, examples, config.train.batch_size, config.seed, teacher)
    if train:
        train.repairs.update(predictor.head.counts)
    return updates
