"""Which settings make a run what it is, and the name that follows from them."""

import re
from dataclasses import asdict
from functools import cache
from typing import Any

from clue_ft.config.schema import Config
from clue_ft.utils.files import digest
from clue_ft.utils.values import flatten

DEFAULTS = flatten(asdict(Config()))

# These say where things are, how fast they go and what is reported. What they point to is hashed by its content.
_NOT_IN_NAME = re.compile(
    r"output_dir|if_stale|(tracker|submit|sweep|tune|per_task)\..*|task\.(?!name$|labels$|metric$).*"
    r"|model\.(name|path|revision|tokenizer|type|trust_remote_code|as_is)"
    r"|data\.(dir|\w+_file|limit_\w+|encoding|header|delimiter|quotes|sheet|rules|columns\..*)"
    r"|train\.(max_tokens|processes|shard|log_every|save_\w+|activation_checkpointing|cuda_graphs)"
    r"|train\.(teacher|transfer|tapt|tapt_lr)"
)
# These change no weight, but a run keeps them for its prediction files and for reading new inputs.
_PRESENTATION = re.compile(
    r"task\.(reader|reader_plugin\.section\..*|fields\..*|answer|answer_key|text_ids|typed_as|baselines)"
)


@cache
def affects_result(key: str) -> bool:
    return not _NOT_IN_NAME.fullmatch(key)


def chosen_settings(flat: dict[str, Any]) -> dict[str, Any]:
    """The settings that affect the result and differ from the schema's default, which an older config implies."""
    return {key: value for key, value in flat.items() if affects_result(key) and value != DEFAULTS.get(key)}


def presentation_settings(flat: dict[str, Any]) -> dict[str, Any]:
    found = {key: value for key, value in flat.items() if _PRESENTATION.fullmatch(key) and value != DEFAULTS.get(key)}
    if found.get("task.typed_as") == "exclusive":  # as a run that names nothing has read its places
        del found["task.typed_as"]
    return found


def run_name(config: Config, fingerprints: dict[str, str]) -> str:
    variant = f"-{config.variant[:30]}" if config.variant else ""
    readable = safe_name(f"{config.task.name}-{config.model.name[:50]}{variant}-seed{config.seed}")
    return f"{readable}-{digest([chosen_settings(flatten(vars(config))), fingerprints])[:10]}"


def safe_name(text: str) -> str:
    """A file name that no system refuses or hides."""
    return re.sub(r"^\.|[^\w.-]+", "-", text)
