"""The public checks: choosing a task and a tiny model that suit a head or a method, and testing the promises there."""

import functools
import inspect
import logging
import tempfile
from pathlib import Path
from typing import Any

from clue_ft.config.schema import TARGET
from clue_ft.conformance.bench import Bench
from clue_ft.conformance.made_up import write_decoder, write_encoder
from clue_ft.conformance.promises import check_promises
from clue_ft.data.examples import BlankExample, ChoiceExample, SpanExample, TaggedExample
from clue_ft.heads.masked import CHECKED_HEAD
from clue_ft.heads.registry import HEADS
from clue_ft.pipeline.arguments import configure_from
from clue_ft.pipeline.head_choice import head_traits
from clue_ft.plugins.comparison import called_by_script
from clue_ft.plugins.loading import load_plugins
from clue_ft.plugins.plugin import import_plugin
from clue_ft.plugins.traits import HeadTraits, traits_of
from clue_ft.utils.console import quietly

# A task for each kind of answer. Those with labels have pairs of texts, which serve a head that reads one too.
_TASKS = {"number": "stsb", "option": "c3", "blank": "chid", "text": "cmrc", "mentions": "cluener"}
_DEFAULT_TASK = "ocnli"
_ANSWERS = {ChoiceExample: "option", BlankExample: "blank", SpanExample: "text", TaggedExample: "mentions"}
_RECIPE = {
    "data.max_length": 64,
    "train.epochs": 2,
    "train.batch_size": 4,
    "train.lr": 1e-3,
    "train.adam_epsilon": 1e-3,  # or Adam would blow up the rounding in a gradient that should be 0
    "train.precision": "fp32",
    "train.log_every": 1,
}


def check_head(head: Any, task: str | None = None, **overrides: Any) -> dict[str, str]:
    """Check that a head keeps the library's promises on micro-batches, padding, saving and resuming.

    It makes a few short runs with a tiny random model and random examples, which take seconds and need no network.
    The first broken promise raises a `UserError` that says how to mend it.

    Args:
        head: A subclass of `Head`, an instance or a `functools.partial` of one, its import path, or a built-in's name.
        task: The task whose labels and kind of examples to use. By default one that suits the head.
        **overrides: Config keys and other plug-ins, as `finetune` takes them, such as `head__module=MyPooling`.
            With `task="custom"` and `train_data`, a few of your own examples replace the random ones.

    Returns:
        What was found for each promise.
    """
    if isinstance(head, str):
        head = HEADS.get(head) or import_plugin("head", head, {}).target
    target = head.func if isinstance(head, functools.partial) else head
    cls = target if inspect.isclass(target) else type(target)
    names = {built_in: name for name, built_in in HEADS.items()}
    base = next((base for base in cls.__mro__ if base in names), cls)
    settings: dict[str, Any] = {"head": names[base]} if base in names else {}
    if head not in HEADS.values():
        settings[f"head.{TARGET}"] = head
    traits = traits_of(head)
    by_examples = [_ANSWERS[kind] for kind in getattr(cls, "example_types", ()) if kind in _ANSWERS]
    answer = next(iter([*traits.answers, *by_examples, *traits_of(base).answers]), "label")
    if answer == "labels":  # no built-in task has several
        settings |= {"task.answer": answer, "task.metric": "micro_f1"}
    if hasattr(cls, "max_new_tokens"):
        settings["head.max_new_tokens"] = 4
    task = task or _TASKS.get(answer, _DEFAULT_TASK)
    return _check(task, settings | overrides, traits, getattr(cls, "name", None))


def check_method(method: Any, task: str = _DEFAULT_TASK, **overrides: Any) -> dict[str, str]:
    """Check that a method keeps the library's promises, as `check_head` does for a head.

    Args:
        method: A subclass of `Method`, an instance or a `functools.partial` of one, or its import path.
        task: The task whose head, labels and kind of examples to use. The default has pairs of texts.
        **overrides: Config keys and other plug-ins, as `finetune` takes them.

    Returns:
        What was found for each promise.
    """
    return _check(task, {f"methods.checked.{TARGET}": method} | overrides, HeadTraits(), None)


@called_by_script()
def _check(task: str, settings: dict[str, Any], traits: HeadTraits, head_name: str | None) -> dict[str, str]:
    # Every run would warn that it is short, and has learnt nothing.
    with quietly(logging.ERROR), tempfile.TemporaryDirectory(prefix="clue_ft-") as name:
        folder = Path(name)
        if "model" not in settings:
            settings = _tiny_model(folder / "tiny", traits, head_name) | settings
        return _check_in(folder, task, _RECIPE | settings)


def _tiny_model(folder: Path, traits: HeadTraits, head_name: str | None) -> dict[str, Any]:
    """Write it, and return the settings that use it."""
    if traits.needs == "decoder":
        write_decoder(folder)
        return {"model": folder, "model.as_is": True, "data.max_length": 160}
    write_encoder(folder, **{CHECKED_HEAD: head_name})  # or its random masked-LM head would be refused
    return {"model": folder, "model.as_is": True}


def _check_in(folder: Path, task: str, settings: dict[str, Any]) -> dict[str, str]:
    model = settings.pop("model")
    train_data = settings.pop("train_data", None)
    config, objects = configure_from(task, model, settings | {"output_dir": folder}, {"train": train_data})
    plugins = load_plugins(config, objects)
    declares_coupling = any(traits_of(plugin.target).couples_examples for plugin in plugins.values())
    return check_promises(Bench(config, objects, folder), head_traits(config, plugins).predicts, declares_coupling)
