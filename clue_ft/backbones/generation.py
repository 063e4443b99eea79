"""The files of a checkpoint that only some heads read: its chat template and its generation settings."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from clue_ft.plugins.traits import HeadTraits
from clue_ft.utils.errors import UserError, first_line
from clue_ft.utils.files import digest

CHAT_TEMPLATE = "chat_template.jinja"
GENERATION_CONFIG = "generation_config.json"
_NAMED_TEMPLATES = "additional_chat_templates"

# A checkpoint's own generation settings apply even without sampling, unless they are overruled.
GREEDY = {"do_sample": False, "num_beams": 1, "repetition_penalty": 1.0, "no_repeat_ngram_size": 0, "min_length": 0}
_WITHOUT_EFFECT = {
    *GREEDY,
    *("temperature", "top_k", "top_p", "min_p", "typical_p"),  # of sampling
    *("max_length", "max_new_tokens", "pad_token_id", "bos_token_id", "use_cache"),  # which the head sets itself
    *("transformers_version", "_from_model_config", "output_attentions", "output_hidden_states"),
}


def generation_fingerprint(
    head: Mapping[str, Any], traits: HeadTraits, checkpoint: Path, tokenizer: Path | None = None
) -> str | None:
    """A hash of what a head with these settings reads in those files, or None if they cannot affect it.

    It goes by their meaning, so a run's model/ folder gives the same hash as the checkpoint that it came from.
    """
    may_read_anything = traits.generates is None
    read: dict[str, Any] = {}
    if may_read_anything or head.get("chat"):
        read |= _chat_templates(tokenizer or checkpoint, "*" if may_read_anything else "default")
    if may_read_anything or traits.generates:
        read |= _generation_settings(checkpoint)
    return digest(read) if read else None


def _chat_templates(folder: Path, names: str) -> dict[str, str]:
    """One in tokenizer_config.json is part of the checkpoint's own fingerprint."""
    files = {"default": folder / CHAT_TEMPLATE}
    files |= {file.stem: file for file in (folder / _NAMED_TEMPLATES).glob(f"{names}.jinja")}
    return {f"template {name}": _read(file) for name, file in files.items() if file.is_file()}


def _generation_settings(checkpoint: Path) -> dict[str, Any]:
    """Those that greedy decoding obeys, and that config.json does not imply."""
    if not (checkpoint / GENERATION_CONFIG).is_file():
        return {}
    settings = json.loads(_read(checkpoint / GENERATION_CONFIG))
    obeyed = {key: value for key, value in settings.items() if key not in _WITHOUT_EFFECT and value is not None}
    ends = _as_list(obeyed.pop("eos_token_id", None))
    implied = _as_list(json.loads(_read(checkpoint / "config.json")).get("eos_token_id"))
    return obeyed if ends == implied else obeyed | {"eos_token_id": ends}


def _as_list(ids: int | list[int] | None) -> list[int]:
    return [ids] if isinstance(ids, int) else ids or []


def _read(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8")
    except UnicodeDecodeError as error:
        raise UserError(f"Cannot load {file}: {first_line(error)}. Save it as UTF-8.") from error
