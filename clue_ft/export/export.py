"""`export`, top to bottom: ask the run, write the folder, run what was written, and keep it if the two agree."""

import json
import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from clue_ft.answers.labels import USUAL_THRESHOLD
from clue_ft.config.schema import Config
from clue_ft.data.examples import Example
from clue_ft.data.splits import sample
from clue_ft.export.card import model_card, verdict_table
from clue_ft.export.check import Checker, Script, Verdict, stock_pipeline
from clue_ft.export.files import SETTINGS, fold_in_units, settings_of, write_script, write_tokenizer
from clue_ft.export.kinds import KINDS, check_exportable, made_up_examples
from clue_ft.export.onnx_graph import require_onnx, write_onnx
from clue_ft.heads.task_model import TaskModel
from clue_ft.pipeline.build import load_task_model
from clue_ft.pipeline.plugins import NO_OBJECTS
from clue_ft.pipeline.predict import RunPredictor
from clue_ft.pipeline.trust import Trust
from clue_ft.results.dev import dev_examples
from clue_ft.results.finished import FinishedRun
from clue_ft.training.seeds import keeping_random_state
from clue_ft.utils.errors import MissingData, UserError, unknown
from clue_ft.utils.files import atomic, write_json, write_text
from clue_ft.utils.plugins import Plugins
from clue_ft.utils.values import show_bytes

FORMATS = ("transformers", "onnx")

log = logging.getLogger(__name__)


class Options(NamedTuple):
    format: str = "transformers"
    int8: bool = False
    examples: int = 500  # of dev, to check on
    data_dir: str | None = None


def export(run: FinishedRun, output: Path, options: Options, trust: Trust, objects: Plugins = NO_OBJECTS) -> str:
    """Returns the account to show."""
    _check_request(run, output, options)
    predictor = RunPredictor(run.folder, trust, objects, precision="fp32")
    config, (metric_name, metric) = predictor.config, run.stored_metric
    stock = replace(config, train=replace(config.train, unpad=False))
    with keeping_random_state():
        model = load_task_model(stock, run.folder.model, made_up_examples(config)[0], predictor.plugins, trained=True)
    threshold = predictor.decoding.get("threshold") or config.head.get("threshold") or USUAL_THRESHOLD
    settings = {"format": options.format, "int8": options.int8} | settings_of(config, model, threshold)
    examples, on_what = _examples(run, config, model, options)
    checker = Checker(examples, predictor(examples), predictor.answer_type, metric, settings)

    with atomic(output.absolute()) as folder:
        has_pipeline = _write(folder, model, settings)
        verdicts, remarks = _check(folder, checker, model, settings, has_pipeline)
        table = f"Checked on {on_what}:\n\n{verdict_table(verdicts, metric_name, 'pipe')}"
        write_text(folder / "README.md", model_card(run, settings, has_pipeline, table, remarks))
        write_json(folder / SETTINGS, settings | {"files": sorted(file.name for file in folder.iterdir())})
    size = show_bytes(sum(file.stat().st_size for file in output.iterdir()))
    lines = [f"Checked on {on_what}:", verdict_table(verdicts, metric_name), *remarks]
    return "\n".join([*lines, f"Wrote {output}, {size}. Its README.md shows how to use it."])


def _check_request(run: FinishedRun, output: Path, options: Options) -> None:
    if options.format not in FORMATS:
        raise unknown("format", options.format, FORMATS)
    if options.int8 and options.format != "onnx":
        raise UserError("--int8 needs --format onnx.")
    if options.examples < 1:
        raise UserError("--examples takes a number of dev examples, from 1.")
    if options.format == "onnx":
        require_onnx()
    check_exportable(run.folder.config(), options.format)
    ours = {"__pycache__"}
    with suppress(OSError, ValueError, KeyError, TypeError):
        ours.update(json.loads((output / SETTINGS).read_text(encoding="utf-8"))["files"])
    if output.exists() and not (output.is_dir() and {file.name for file in output.iterdir()} <= ours):
        raise UserError(f"{output} holds something other than an earlier export. Name a new or empty folder.")
    if Path.cwd().is_relative_to(output.resolve()):
        raise UserError(f"{output} is the working directory, which cannot be replaced. Name a folder inside it.")


def _examples(run: FinishedRun, config: Config, model: TaskModel, options: Options) -> tuple[list[Example], str]:
    """Without those whose marks training kept by cutting round them, which no tokenizer does."""
    try:
        dev = dev_examples(run, options.data_dir)
    except MissingData as error:
        log.warning("The export is checked on made-up texts, and gets no score. %s", error)
        dev = []
    tokenizer, room = model.head.tokenizer, model.head.max_length - model.head.tokenizer.single.size
    fitting = [e for e in dev if not getattr(e, "keep", ()) or len(tokenizer.ids(e.texts)[0]) <= room]
    if examples := sample(fitting, options.examples):
        return examples, f"{len(examples):,} of the {len(dev):,} dev examples"
    return made_up_examples(config), "made-up texts"


def _write(folder: Path, model: TaskModel, settings: dict[str, Any]) -> bool:
    """Returns whether a stock pipeline serves it."""
    kind, network = settings["kind"], model.backbone.model
    network.config.problem_type = KINDS[kind].problem_type
    if kind == "multilabel":
        network.config.threshold = settings["threshold"]
    if settings["format"] == "onnx":
        network.config.save_pretrained(folder)
        write_onnx(folder, model, settings, settings["int8"])
    else:
        if kind == "regression":
            *_, last = (layer for layer in network.modules() if isinstance(layer, torch.nn.Linear))
            fold_in_units(last, settings["head"]["center"], settings["head"]["scale"])
        model.save(folder)
    splits_alike = write_tokenizer(folder, model.head.tokenizer, settings)
    write_json(folder / SETTINGS, settings)
    write_script(folder, kind, settings["format"])
    return splits_alike and settings["format"] == "transformers" and KINDS[kind].pipeline is not None


def _check(
    folder: Path, checker: Checker, model: TaskModel, settings: dict[str, Any], has_pipeline: bool
) -> tuple[list[Verdict], list[str]]:
    is_onnx, int8, script = settings["format"] == "onnx", settings["int8"], Script(folder)
    name = f"predict.py, on {'ONNX Runtime' if is_onnx else 'transformers'}{' in int8' * int8}"
    verdicts, remarks = [checker.own(), checker.judge(name, script, is_rough=int8)], []
    if is_onnx and not int8:
        script.check_padding(model.head.tokenizer.hf_tokenizer)
    if has_pipeline:
        verdicts.append(checker.judge("transformers.pipeline", stock_pipeline(folder, settings)))
    elif not is_onnx:
        remarks.append("No stock pipeline gives this model's answers, so use predict.py.")
    if has_pipeline and settings["kind"] == "tagging":
        remarks.append(
            "The stock pipeline takes each character's likeliest tag, even an I without its B. "
            "predict.py takes the likeliest valid sequence, as the run does."
        )
    for verdict in [] if int8 else verdicts[: 2 if settings["kind"] == "tagging" else None]:
        if not verdict.is_exact:
            raise UserError(
                f"Nothing was written: {verdict.name} differs from the run by more than rounding, "
                f"and gives {verdict.agreement:.1%} of its answers. Please report this, with the model's name."
            )
    return verdicts, remarks
