"""From `model.path` to a folder on disk, and a hash of what is in it."""

import time
from dataclasses import replace
from pathlib import Path

from clue_ft.backbones import hub
from clue_ft.backbones.checks.files import check_model_files, check_tokenizer_files
from clue_ft.backbones.layout import CONFIG, TOKENIZER_FILES, VOCABULARY_FILES, WEIGHTS, weight_files
from clue_ft.config.schema import ModelConfig
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import checksum, digest
from clue_ft.utils.memo import remembered

HEAD_WEIGHTS = "head.safetensors"  # those of a run's head that the `transformers` model does not hold
_SLOW_TO_HASH = 2**24  # bytes
_COARSEST_TICK = 3  # seconds


def locate(model: ModelConfig, weights: bool = True) -> Path:
    """The folder of a local checkpoint, or of a hub model, which is downloaded once."""
    folder = Path(model.path).expanduser()
    if not folder.exists():
        if not hub.HUB_ID.fullmatch(model.path):
            raise UserError(f"model.path={model.path} is not a folder, and not a hub id either.")
        folder = hub.download(model, weights)
    check_model_files(folder, weights)
    return folder


def locate_tokenizer(model: ModelConfig, checkpoint: Path) -> Path:
    """The folder of `model.tokenizer`, which may also name the vocabulary file there, or else the checkpoint's."""
    folder = checkpoint if model.tokenizer is None else _tokenizer_folder(model, model.tokenizer)
    check_tokenizer_files(folder)
    return folder


def _tokenizer_folder(model: ModelConfig, name: str) -> Path:
    place = Path(name).expanduser()
    if place.is_dir() or (place.is_file() and place.name in VOCABULARY_FILES):
        return place if place.is_dir() else place.parent
    if place.exists() or not hub.HUB_ID.fullmatch(name):
        raise UserError(f"model.tokenizer={name} is not a folder, a vocab.txt or a hub id.")
    return hub.download(replace(model, path=name, revision=None), weights=False)


def has_weights(folder: Path) -> bool:
    return any((folder / name).is_file() for name in WEIGHTS)


def fingerprint(folder: Path, tokenizer: Path | None = None) -> str:
    """The same for a hub model and a local copy of it, and wherever its tokenizer's files lie.

    It covers what every head reads. `generation_fingerprint` covers the rest.
    """
    files = {name: folder / name for name in (CONFIG, HEAD_WEIGHTS, *weight_files(folder))}
    files |= {name: (tokenizer or folder) / name for name in TOKENIZER_FILES}
    return digest({name: _sha256(file) for name, file in files.items() if file.is_file()})


def code_fingerprint(folder: Path) -> str | None:
    """A hash of the checkpoint's own Python code, if it names any for `transformers` to run."""
    settings = (folder / name for name in (CONFIG, "tokenizer_config.json"))
    if not any(file.is_file() and b'"auto_map"' in file.read_bytes() for file in settings):
        return None
    return digest({file.name: _sha256(file) for file in folder.glob("*.py")})


def _sha256(file: Path) -> str:
    blob = file.resolve()  # the hub's cache names a large file by its hash, which saves reading it
    if blob.parent.name == "blobs" and len(blob.name) == 64:
        return blob.name
    return remembered("checksum", lambda: _stamp(file), lambda: checksum(file))


def _stamp(file: Path) -> tuple[int, ...] | None:
    """Changes with any write, even one that restores the modification time. A clock's tick could hide a recent one."""
    found = file.stat()
    if found.st_size < _SLOW_TO_HASH or time.time() - max(found.st_ctime, found.st_mtime) < _COARSEST_TICK:
        return None
    return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
