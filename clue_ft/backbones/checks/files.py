"""Each file of a checkpoint is there, and is what its name says."""

import json
from pathlib import Path

import sentencepiece

from clue_ft.backbones import layout
from clue_ft.backbones.generation import CHAT_TEMPLATE, GENERATION_CONFIG
from clue_ft.utils.errors import UserError, first_line

_AGAIN = "Download or copy it again."


def check_model_files(folder: Path, with_weights: bool) -> None:
    if (folder / layout.ADAPTER_CONFIG).is_file():  # beside whole weights too, or `transformers` would apply it unseen
        raise adapter_error(folder)
    _check_present(folder, layout.CONFIG, GENERATION_CONFIG)
    if not (folder / layout.CONFIG).is_file():
        raise _no_config(folder)
    if not with_weights:
        return
    if not any((folder / name).is_file() for name in layout.WEIGHTS):
        _check_present(folder, *layout.WEIGHTS)
        raise UserError(f"{folder} has no weights. It needs model.safetensors or pytorch_model.bin.")
    for name in layout.weight_files(folder):
        _check_present(folder, name)
        if not (folder / name).is_file():
            raise UserError(f"{folder} lacks {name}, which holds a part of its weights. {_AGAIN}")


def check_tokenizer_files(folder: Path) -> None:
    # Beside a tokenizer.json the other vocabulary files are not read, and may be anything.
    vocabulary = ("tokenizer.json",) if (folder / "tokenizer.json").is_file() else layout.TOKENIZER_FILES
    _check_present(folder, *vocabulary, *layout.TOKENIZER_SETTINGS, CHAT_TEMPLATE)
    if not any((folder / name).is_file() for name in layout.VOCABULARY_FILES):
        raise UserError(
            f"{folder} has no vocabulary. Add the model's vocab.txt or tokenizer.json, "
            "or name a folder or a hub id that has one in model.tokenizer."
        )


def adapter_error(place: Path | str) -> UserError:
    return UserError(
        f"{place} holds a PEFT adapter, which changes another model's weights. Merge the two into a new folder with "
        "PeftModel.from_pretrained(base, adapter).merge_and_unload().save_pretrained(folder), and add the tokenizer."
    )


def _no_config(folder: Path) -> UserError:
    for other in folder.glob("*_config.json"):
        if b'"hidden_size"' in other.read_bytes():  # as Google's releases have it, with no model type inside
            kind = other.name.partition("_")[0]
            return UserError(f"Rename {other} to config.json. If it has no model_type, also set model.type={kind}.")
    return UserError(f"{folder} has no config.json. model.path takes a checkpoint's folder, a run or a hub id.")


def _check_present(folder: Path, *names: str) -> None:
    """Checks those of the files that the folder has."""
    for file in (folder / name for name in names):
        if file.is_symlink() and not file.exists():
            raise UserError(f"{file} is a link to {file.readlink()}, which is gone. Copy the files, not the links.")
        if not file.is_file():
            continue
        try:
            _check_content(file)
        except OSError as error:
            raise UserError(f"Cannot read {file}: {error.strerror}.") from error


def _check_content(file: Path) -> None:
    with file.open("rb") as handle:
        start = handle.read(64)
    if start.startswith(b"version https://git-lfs"):
        raise UserError(
            f"{file} is a Git LFS pointer, and not the file that it stands for. "
            f"Install Git LFS and run `git lfs pull` in {file.parent}."
        )
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise UserError(f"{file} is a web page. Download the file itself, and not the page that shows it.")
    if file.suffix == ".json":
        _check_json(file)
    elif file.name in layout.SENTENCEPIECE_FILES and file.name != "tokenizer.model":  # which may be tiktoken's
        _check_sentencepiece(file)


def _check_sentencepiece(file: Path) -> None:
    """`transformers` takes one that it cannot parse for tiktoken's, and asks for that library."""
    try:
        sentencepiece.SentencePieceProcessor().LoadFromSerializedProto(file.read_bytes())
    except RuntimeError as error:
        raise UserError(f"Cannot load {file}: it is damaged or cut short. {_AGAIN}") from error


def _check_json(file: Path) -> None:
    """`transformers` passes over some broken settings, and goes on with its defaults."""
    try:
        values = json.loads(file.read_text(encoding="utf-8"))
    except ValueError as error:
        raise UserError(f"Cannot load {file}: {first_line(error)}. It is damaged or cut short.") from error
    if not isinstance(values, dict):
        raise UserError(f"Cannot load {file}: it should hold a JSON object.")
