"""One run, top to bottom: read the data, name the run, train, score dev, predict test, write the result."""

import logging
import re
import time
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from clue_ft import files
from clue_ft.config import Config, flatten, to_yaml
from clue_ft.data.examples import SpanExample
from clue_ft.data.splits import SPLITS, Split, load_split
from clue_ft.encoders import checkpoint as checkpoints
from clue_ft.errors import UserError
from clue_ft.leaderboard.formats import save_test_predictions, write_predictions
from clue_ft.result import build_result
from clue_ft.run_folder import RunFolder
from clue_ft.training.assembly import load_predictor
from clue_ft.training.batching import Updates
from clue_ft.training.evaluation import DevSet
from clue_ft.training.loop import Trainer
from clue_ft.training.predictor import Predictor
from clue_ft.training.world import World

log = logging.getLogger(__name__)

# These say where things are, how fast they go and what is reported. What they point to is hashed by its content.
_NOT_IN_NAME = re.compile(
    r"output_dir|(tracker|submit)\..*|task\.(?!name$|labels$|metric$).*|model\.(name|path|revision|trust_remote_code)"
    r"|data\.(dir|\w+_file|limit_\w+)|train\.(max_tokens|processes|log_every|save_every|activation_checkpointing)"
)


def run(config: Config) -> Path:
    """Skips a finished run and resumes an unfinished one. Returns the run's folder."""
    splits = {name: split for name in SPLITS if (split := _load(config, name))}
    if not splits:
        raise UserError("All three splits are skipped, so there is nothing to do.")
    checkpoint = checkpoints.locate(config.model)
    contents = {name: split.fingerprint for name, split in splits.items()}
    contents["model"] = checkpoints.fingerprint(checkpoint)

    world = World(config.train.precision)
    with world.reporting_lost_processes(), ExitStack() as held:
        name = run_name(config, contents)
        if len(set(world.gather(name))) > 1:
            raise UserError("The processes differ in their settings, data or model. Give every node the same.")
        folder = RunFolder(Path(world.gather(config.output_dir)[0]) / name)
        if world.on_main(lambda: folder.finished):
            log.info("%s is finished already.", folder.path)
            return folder.path
        predictor = load_predictor(config, checkpoint, next(iter(splits.values())).examples[0], world)
        world.on_main(lambda: held.enter_context(folder.locked()))
        if not world.on_main(lambda: folder.finished):  # another command may have got there meanwhile
            _execute(config, splits, predictor, folder, contents["model"])
    return folder.path


def run_name(config: Config, contents: dict[str, str]) -> str:
    defaults = flatten(asdict(Config()))
    settings = {
        key: value
        for key, value in flatten(asdict(config)).items()
        if not _NOT_IN_NAME.fullmatch(key) and value != defaults.get(key)
    }
    readable = re.sub(r"[^\w.-]+", "-", f"{config.task.name}-{config.model.name[:50]}-seed{config.seed}")
    return f"{readable}-{files.digest([settings, contents])[:10]}"


def _load(config: Config, name: str) -> Split | None:
    split = load_split(config.task, config.data, name)
    if split:
        repairs = "".join(f"; {what}: {count:,}" for what, count in split.repairs.items())
        log.info("%s %s: %s examples%s", config.task.name, name, f"{len(split.examples):,}", repairs)
    return split


def _execute(
    config: Config, splits: dict[str, Split], predictor: Predictor, folder: RunFolder, model_fingerprint: str
) -> None:
    world, task, started = predictor.world, config.task, time.perf_counter()
    world.on_main(lambda: files.write_text(folder.config_file, to_yaml(config)))

    dev = DevSet(splits["dev"].examples, predictor, task.metric) if "dev" in splits else None
    trainer = Trainer(config, predictor, _updates(config, splits.get("train"), predictor), folder, dev)
    progress = trainer.fit()
    world.on_main(lambda: predictor.encoder.save(folder.model))

    evaluation = (trainer.best_evaluation or dev.evaluate()) if dev else None
    test_scores = predictor(splits["test"].examples, "test") if "test" in splits else None

    def write() -> None:
        if evaluation:
            evaluation.scores.save(folder.scores_file("dev"))
            write_predictions(folder.dev_predictions, task, splits["dev"].examples, evaluation.answers)
        if test_scores:
            name = task.test_set(config.data.test_version).submission
            save_test_predictions(folder, name, task, splits["test"], test_scores)
        result = build_result(config, splits, evaluation, progress, predictor)
        result |= {"model_fingerprint": model_fingerprint, "seconds": round(time.perf_counter() - started, 1)}
        files.write_json(folder.result_file, result)
        files.remove(folder.checkpoints)

    world.on_main(write)


def _updates(config: Config, train: Split | None, predictor: Predictor) -> Updates:
    examples = [e for e in (train.examples if train else []) if not (isinstance(e, SpanExample) and e.span is None)]
    if train and not examples:
        raise UserError(f"No answer in {train.source} occurs in its context, so there is nothing to train on.")
    predictor.head.counts.clear()
    updates = Updates(predictor.head, examples, config.train.batch_size, config.seed)
    if train:
        train.repairs.update(predictor.head.counts)
    return updates
