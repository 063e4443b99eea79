"""An export's README.md: a model card in the Hub's format. It holds no example of the data, and no local path."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import yaml
from huggingface_hub import EvalResult, ModelCardData, try_to_load_from_cache
from tabulate import tabulate

from clue_ft.config import catalog
from clue_ft.config.schema import ModelConfig
from clue_ft.data.examples import Example
from clue_ft.export.check import Verdict
from clue_ft.export.kinds import as_input, pipeline_of
from clue_ft.reports.formats import markdown_text
from clue_ft.results.finished import FinishedRun


def verdict_table(verdicts: Sequence[Verdict], metric: str, style: str = "simple") -> str:
    rows = [(v.name, f"{v.agreement:.1%}", v.score, v.per_second) for v in verdicts]
    return tabulate(rows, ("", "same answers", metric, "examples/s"), style, floatfmt=("", "", ".2f", ".1f"))


def model_card(
    run: FinishedRun, settings: dict[str, Any], made_up: Example, has_pipeline: bool, checked: str, remarks: list[str]
) -> str:
    config = run.folder.config()
    base = _hub_id(config.model)
    pipeline = pipeline_of(settings["kind"])
    task_type = pipeline or ("question-answering" if config.task.answer == "text" else "multiple-choice")
    header = ModelCardData(
        language="zh",
        base_model=base,
        library_name=settings["format"],
        pipeline_tag=pipeline,
        tags=["clue_ft"],
        model_name=f"{run.model}-{run.task}",
        eval_results=[
            EvalResult(task_type, run.task, run.task, name, round(value, 2), dataset_split="validation")
            for name, value in run.result.dev.items()
        ]
        or None,
    )
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters |= {"text": lambda value: markdown_text(str(value)), "literal": _literal}
    template = environment.from_string((files(__package__) / "card.md.jinja").read_text(encoding="utf-8"))
    return template.render(
        header=header.to_yaml(),
        run=run,
        config=config,
        base=base or run.model,
        caveats=[_without_paths(text, run) for text in run.caveats + run.result.warnings],
        settings=settings,
        pipeline=pipeline if has_pipeline else None,
        example=as_input(made_up),
        checked=checked,
        remarks=remarks,
    )


def _hub_id(model: ModelConfig) -> str | None:
    """None for a local folder, whose relative path may look like an id."""
    presets = (yaml.safe_load(file.read_bytes()) for file in (catalog.CONF / "model").glob("*.yaml"))
    if any(preset.get("path") == model.path for preset in presets):
        return model.path
    with suppress(ValueError):  # not the shape of an id
        if isinstance(try_to_load_from_cache(model.path, "config.json", revision=model.revision), str):
            return model.path
    return None


def _without_paths(text: str, run: FinishedRun) -> str:
    """Cut each path that the run was given down to its last name."""
    named = [run.config[key] for key in ("model.path", "train.teacher")]
    named += [file for split in run.splits.values() for file in split.source.split(" and ")]
    for path in sorted(filter(None, named), key=len, reverse=True):
        text = text.replace(path, Path(path).name)
    return text


def _literal(value: Any) -> str:
    """For a code block, which a backtick must not end."""
    return re.sub("`", r"\\u0060", json.dumps(value, ensure_ascii=False))
