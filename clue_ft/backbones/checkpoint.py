"""From `model.path` to a folder on disk, and a hash of what is in it."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path

from huggingface_hub import HfApi, constants, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, RemoteEntryNotFoundError

from clue_ft.config.schema import ModelConfig
from clue_ft.utils.errors import UserError, first_line
from clue_ft.utils.files import checksum, digest

_HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?", re.ASCII)
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
HEAD_WEIGHTS = "head.safetensors"  # those of a run's head that the `transformers` model does not hold
SENTENCEPIECE_FILES = ("spiece.model", "sentencepiece.bpe.model", "spm.model", "tokenizer.model")
VOCABULARY_FILES = ("tokenizer.json", "vocab.txt", "vocab.json", *SENTENCEPIECE_FILES)
_TOKENIZER_FILES = (
    *VOCABULARY_FILES,
    "merges.txt",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
)


def locate(model: ModelConfig, weights: bool = True) -> Path:
    """The folder of a local checkpoint, or of a hub model, which is downloaded once."""
    folder = Path(model.path).expanduser()
    if not folder.exists():
        if not _HUB_ID.fullmatch(model.path):
            raise UserError(f"model.path={model.path} is not a folder, and not a hub id either.")
        return _download(model, weights)
    if not (folder / "config.json").is_file():
        for other in folder.glob("*_config.json"):
            if b'"hidden_size"' in other.read_bytes():  # as Google's releases have it, with no model type inside
                kind = other.name.partition("_")[0]
                raise UserError(f"Rename {other} to config.json. If it has no model_type, also set model.type={kind}.")
        raise UserError(f"{folder} has no config.json. model.path takes a checkpoint's folder, a run or a hub id.")
    if weights and not has_weights(folder):
        raise UserError(f"{folder} has no weights. It needs model.safetensors or pytorch_model.bin.")
    return folder


def locate_tokenizer(model: ModelConfig, checkpoint: Path) -> Path:
    """The folder of `model.tokenizer`, which may also name the vocabulary file there, or else the checkpoint's."""
    if model.tokenizer is None:
        return checkpoint
    place = Path(model.tokenizer).expanduser()
    if place.is_dir() or (place.is_file() and place.name in VOCABULARY_FILES):
        return place if place.is_dir() else place.parent
    if place.exists() or not _HUB_ID.fullmatch(model.tokenizer):
        raise UserError(f"model.tokenizer={model.tokenizer} is not a folder, a vocab.txt or a hub id.")
    return _download(replace(model, path=model.tokenizer, revision=None), weights=False)


def has_weights(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _WEIGHTS)


def fingerprint(folder: Path, tokenizer: Path | None = None) -> str:
    """The same for a hub model and a local copy of it, and wherever its tokenizer's files lie."""
    weights = next(name for name in _WEIGHTS if (folder / name).is_file())
    files = {name: folder / name for name in ("config.json", HEAD_WEIGHTS, weights, *_shards(folder / weights))}
    files |= {name: (tokenizer or folder) / name for name in _TOKENIZER_FILES}
    return digest({name: _sha256(file) for name, file in files.items() if file.is_file()})


def code_fingerprint(folder: Path) -> str | None:
    """A hash of the checkpoint's own Python code, if it names any for `transformers` to run."""
    settings = (folder / name for name in ("config.json", "tokenizer_config.json"))
    if not any(file.is_file() and b'"auto_map"' in file.read_bytes() for file in settings):
        return None
    return digest({file.name: _sha256(file) for file in folder.glob("*.py")})


def _sha256(file: Path) -> str:
    blob = file.resolve()  # the hub's cache names a large file by its hash, which saves reading it
    return blob.name if blob.parent.name == "blobs" and len(blob.name) == 64 else checksum(file)


def _shards(weights: Path) -> list[str]:
    if weights.suffix != ".json":
        return []
    return sorted(set(json.loads(weights.read_text(encoding="utf-8"))["weight_map"].values()))


def _download(model: ModelConfig, weights: bool) -> Path:
    """Asks the hub only about files that the cache knows nothing of, so a second run needs no network."""
    revision = model.revision
    if constants.ENDPOINT != "https://huggingface.co" and "HF_HUB_DISABLE_XET" not in os.environ:
        constants.HF_HUB_DISABLE_XET = True  # or weights would come from Xet's own servers, and not from the mirror

    def fetch(name: str) -> Path | None:
        cached = try_to_load_from_cache(model.path, name, revision=revision)
        if cached is not None:
            return Path(cached) if isinstance(cached, str) else None
        try:
            return Path(hf_hub_download(model.path, name, revision=revision))
        except RemoteEntryNotFoundError:
            return None
        except LocalEntryNotFoundError as error:
            # A mirror may answer a bare 404, without the header by which the hub's client knows a missing file.
            if isinstance(error.__cause__, HfHubHTTPError) and error.__cause__.response.status_code == 404:
                return None
            raise

    def cached(names: tuple[str, ...]) -> bool:
        return any(isinstance(try_to_load_from_cache(model.path, name, revision=revision), str) for name in names)

    try:
        config = fetch("config.json")
        if config is None:
            raise FileNotFoundError("it has no config.json")
        if config.parent.parent.name == "snapshots":  # all files come from one commit, even if the branch has moved
            revision = config.parent.name
        # Weights come last, so their presence shows that a download was finished.
        if not (cached(VOCABULARY_FILES) and cached(_WEIGHTS)):
            for name in _TOKENIZER_FILES:
                fetch(name)
        if (
            model.trust_remote_code
            and "auto_map" in config.read_text(encoding="utf-8")
            and not any(config.parent.glob("*.py"))
        ):
            for name in HfApi().list_repo_files(model.path, revision=revision):
                if name.endswith(".py"):
                    fetch(name)
        if weights:
            names = sorted(_WEIGHTS, key=lambda name: not cached((name,)))
            file = next(filter(None, map(fetch, names)), None)
            if file is None:
                raise FileNotFoundError("it has no PyTorch weights")
            for shard in _shards(file):
                fetch(shard)
    except Exception as error:  # the hub's client raises its own errors, its HTTP library's and the system's
        raise UserError(
            f"{model.path} is not a folder, and the hub did not give it: {first_line(error)}\n"
            "Check the name, set HF_ENDPOINT to a mirror, or download the model and give its folder."
        ) from error
    return config.parent
