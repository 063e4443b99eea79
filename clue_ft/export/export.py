"""`export`, top to bottom: ask the run, write the folder, run what was written, and keep it if the two agree."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from clue_ft.answers.multi_label import USUAL_THRESHOLD
from clue_ft.backbones.checkpoint import fingerprint
from clue_ft.backbones.quiet import quiet_transformers
from clue_ft.data.examples import Example
from clue_ft.data.splits import sample
from clue_ft.export.bundle import predict_script
from clue_ft.export.card import model_card, verdict_table
from clue_ft.export.check import Checker, Script, Verdict, stock_pipeline
from clue_ft.export.destination import check_destination, replacing, seal, size_of
from clue_ft.export.files import check_holds_center, settings_of, write_tokenizer
from clue_ft.export.kinds import SCRIPTS, check_head, check_task, made_up_examples, pipeline_of
from clue_ft.export.onnx_graph import require_onnx, write_onnx
from clue_ft.heads.task_model import TaskModel
from clue_ft.inference.predict import RunPredictor
from clue_ft.pipeline.build import load_task_model
from clue_ft.plugins.loading import NO_OBJECTS
from clue_ft.plugins.plugin import Plugins
from clue_ft.results.dev import dev_examples
from clue_ft.results.finished import FinishedRun
from clue_ft.results.neighbours import register
from clue_ft.results.origin import EXPORT_SETTINGS, Origin
from clue_ft.results.stored_answers import Answers, check_as_scored, stored_dev, stored_test
from clue_ft.results.trust import Trust
from clue_ft.training.precision import has_precision
from clue_ft.training.seeds import keeping_random_state
from clue_ft.utils.errors import MissingData, UserError, unknown
from clue_ft.utils.files import checksum, write_json, write_text
from clue_ft.utils.values import show_bytes

FORMATS = ("transformers", "onnx")

_DEMONSTRATIONS = "clue_ft_demonstrations"  # training text, which a config may inherit from an earlier run's
_TAGGING_REMARK = (
    "The stock pipeline takes each character's likeliest tag, even an I without its B. "
    "predict.py takes the likeliest valid sequence, as the run does."
)

log = logging.getLogger(__name__)


class Options(NamedTuple):
    format: str = "transformers"
    int8: bool = False
    examples: int = 500  # of dev, to check on
    data_dir: str | None = None
    demonstrations: bool = False  # whether it may hold the training examples that its prompts show


@quiet_transformers()
def export(run: FinishedRun, output: Path, options: Options, trust: Trust, objects: Plugins = NO_OBJECTS) -> str:
    """Returns the account to show."""
    _check_request(run, output, options)
    predictor = RunPredictor(run.folder, trust, objects, precision="fp32")
    config = predictor.config
    dev = _dev(run, options.data_dir, trust, objects)
    check_task(config, dev)
    made_up = made_up_examples(config.task, dev)
    padded = replace(config, train=replace(config.train, unpad=False))
    with keeping_random_state():
        model = load_task_model(padded, run.folder.model, (dev or made_up)[0], predictor.plugins, trained=True)
    check_head(config, model.head, options.format)

    threshold = predictor.decoding.get("threshold") or getattr(model.head, "threshold", None) or USUAL_THRESHOLD
    settings = {"format": options.format, "int8": options.int8} | settings_of(config, model, dev or made_up, threshold)
    examples = _examples_to_check(dev, model, options.examples)
    on_what = f"{len(examples):,} of the {len(dev):,} dev examples" if examples else "made-up texts"
    metric_name, metric = run.stored_metric
    loaded = _ask(predictor, examples or made_up)
    stored = _hold_to_stored(run, predictor, dev, loaded, options, trust, objects)
    checker = Checker(loaded, stored, run.result.precision, predictor.answer_type, metric, settings)

    with replacing(output, run.folder.path.parent) as folder:
        has_pipeline = _write(folder, model, made_up[0], settings)
        verdicts, remarks = _check(folder, checker, model, settings, has_pipeline)
        if config.task.reader_plugin.section:
            remarks.append("The run read its files with its own reader. Give this model texts as that yields them.")
        table = f"Checked on {on_what}:\n\n{verdict_table(verdicts, metric_name, 'pipe')}"
        write_text(folder / "README.md", model_card(run, settings, made_up[0], has_pipeline, table, remarks))
        seal(folder, settings | {"origin": _origin(run)._asdict()})
    register(run.folder.path.parent)  # so that a run which starts from the export finds what it has trained on
    size = show_bytes(size_of(output))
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
    config = run.folder.config()
    has_own_data = config.data.train_file or not config.task.source.archive
    if config.head.get("shots") and has_own_data and not options.demonstrations:
        raise UserError(
            f"This model's prompts show {config.head['shots']} of your training examples, which its export would "
            "hold as plain text. If they may be shared, add --demonstrations, or in Python demonstrations=True."
        )
    check_destination(output)


def _dev(run: FinishedRun, data_dir: str | None, trust: Trust, objects: Plugins) -> list[Example]:
    """Empty if it is not at hand."""
    try:
        return dev_examples(run, data_dir, trust, objects)
    except MissingData as error:
        log.warning("The export is checked on made-up texts, and gets no score. %s", error)
        return []


def _examples_to_check(dev: list[Example], model: TaskModel, count: int) -> list[Example]:
    """Without the long texts that training cut round their `keep` spans, which no tokenizer does."""
    tokenizer = model.head.tokenizer
    room = model.head.max_length - tokenizer.single.size
    return sample([e for e in dev if not getattr(e, "keep", ()) or len(tokenizer.ids(e.texts)[0]) <= room], count)


def _ask(predictor: RunPredictor, examples: Sequence[Example]) -> Answers:
    return Answers.decode(examples, predictor(examples), predictor.answer_type)


def _hold_to_stored(
    run: FinishedRun,
    predictor: RunPredictor,
    dev: list[Example],
    loaded: Answers,
    options: Options,
    trust: Trust,
    objects: Plugins,
) -> Answers | None:
    """Refuse a model that is not the scored one. Returns any stored answers to `loaded`'s examples."""
    precision = run.result.precision
    stored = stored_dev(run, dev) or stored_test(run, options.data_dir, trust, objects)
    if stored is None:
        if run.score is not None and any(key.startswith("methods.") for key in run.plugins):
            raise UserError(
                f"{run.folder.path} trained with a method of yours, which may have changed the model in a way that "
                "was not saved. Ruling that out takes its scores/dev.npz and its dev set: put them back, or name "
                "the data's folder with --data-dir."
            )
        return None

    def in_half_precision(examples: Sequence[Example]) -> Answers:
        nearest = precision if has_precision(precision) else "bf16"  # which any device can emulate
        return _ask(RunPredictor(run.folder, trust, objects, nearest), examples)

    is_on_stored = any(example is loaded.examples[0] for example in stored.examples)
    asked = loaded if is_on_stored else _ask(predictor, sample(list(stored.examples), options.examples))
    check_as_scored(run, stored.of(asked.examples), asked, in_half_precision)
    return stored.of(loaded.examples) if is_on_stored else None


def _origin(run: FinishedRun) -> Origin:
    tasks = {run.task: run.splits} | {name: other.data for name, other in run.result.auxiliary.items()}
    splits = [
        {"task": task, "fingerprint": data["train"].fingerprint, "examples": data["train"].examples}
        for task, data in tasks.items()
        if run.result.steps and "train" in data
    ]
    return Origin(
        run.folder.path.resolve().name, fingerprint(run.folder.model), checksum(run.folder.result_file), splits
    )


def _write(folder: Path, model: TaskModel, example: Example, settings: dict[str, Any]) -> bool:
    """Returns whether a stock pipeline serves it."""
    kind = settings["kind"]
    network = model.backbone.model
    network.config.problem_type = getattr(model.head, "problem_type", None)
    vars(network.config).pop(_DEMONSTRATIONS, None)
    if kind == "multilabel":
        network.config.threshold = settings["threshold"]
    if settings["format"] == "onnx":
        network.config.save_pretrained(folder)
        write_onnx(folder, model, example, settings)
    else:
        if kind == "regression":
            check_holds_center(network, settings["head"]["center"])
        model.save(folder)
    splits_alike = write_tokenizer(folder, model.head.tokenizer, settings)
    write_json(folder / EXPORT_SETTINGS, settings)
    write_text(folder / "predict.py", predict_script(settings["format"], SCRIPTS[kind]))
    return splits_alike and settings["format"] == "transformers" and pipeline_of(kind) is not None


def _check(
    folder: Path, checker: Checker, model: TaskModel, settings: dict[str, Any], has_pipeline: bool
) -> tuple[list[Verdict], list[str]]:
    is_onnx = settings["format"] == "onnx"
    int8 = settings["int8"]
    script = Script(folder)
    name = f"predict.py, on {'ONNX Runtime' if is_onnx else 'transformers'}{' in int8' if int8 else ''}"
    own = checker.own()
    scripted = checker.judge(name, script, is_rough=int8)
    if int8:
        _require_near(checker, scripted)
    else:
        _require_exact(scripted)
    if is_onnx:
        if not int8:
            script.check_padding(model.head.tokenizer.hf_tokenizer)
        return [own, scripted], []
    if not has_pipeline:
        return [own, scripted], ["No stock pipeline gives this model's answers, so use predict.py."]
    stock = checker.judge("transformers.pipeline", stock_pipeline(folder, settings))
    if settings["kind"] == "tagging":
        return [own, scripted, stock], [_TAGGING_REMARK]
    _require_exact(stock)
    return [own, scripted, stock], []


def _require_near(checker: Checker, quantized: Verdict) -> None:
    if checker.has_lost_much(quantized):
        raise UserError(
            f"Nothing was written: in int8 this model gives {quantized.agreement:.1%} of the run's answers, and its "
            f"score falls from {checker.own().score:.2f} to {quantized.score:.2f}. Use --format onnx without --int8."
        )


def _require_exact(verdict: Verdict) -> None:
    if not verdict.is_exact:
        raise UserError(
            f"Nothing was written: {verdict.name} differs from the run by more than rounding, and gives "
            f"{verdict.agreement:.1%} of its answers. A head of yours must score each row from its tokens alone. "
            "With a built-in head, please report this, with the model's name."
        )
