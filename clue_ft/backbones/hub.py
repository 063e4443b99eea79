"""Downloading a checkpoint from the Hugging Face Hub, or a mirror of it."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import HfApi, constants, hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, RemoteEntryNotFoundError

from clue_ft.backbones import layout
from clue_ft.backbones.checks.files import adapter_error
from clue_ft.backbones.generation import CHAT_TEMPLATE, GENERATION_CONFIG
from clue_ft.config.schema import ModelConfig
from clue_ft.utils.errors import UserError, first_line

HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?", re.ASCII)

_GENERATION_FILES = (CHAT_TEMPLATE, GENERATION_CONFIG)
_DECODER = re.compile(r"ForCausalLM|LMHeadModel")  # among the architectures of a config


def download(model: ModelConfig, weights: bool) -> Path:
    """Asks the hub only about files that the cache knows nothing of, so a second run needs no network."""
    if constants.ENDPOINT != "https://huggingface.co" and "HF_HUB_DISABLE_XET" not in os.environ:
        constants.HF_HUB_DISABLE_XET = True  # or weights would come from Xet's own servers, and not from the mirror
    try:
        return _download(_Repository(model.path, model.revision), model.trust_remote_code, weights)
    except UserError:
        raise
    except Exception as error:  # the hub's client raises its own errors, its HTTP library's and the system's
        raise UserError(
            f"{model.path} is not a folder, and the hub did not give it: {first_line(error)}\n"
            "Check the name, set HF_ENDPOINT to a mirror, or download the model and give its folder."
        ) from error


@dataclass
class _Repository:
    name: str
    revision: str | None

    def fetch(self, file: str) -> Path | None:
        """None if the repository has no such file."""
        cached = try_to_load_from_cache(self.name, file, revision=self.revision)
        if cached is not None:
            return Path(cached) if isinstance(cached, str) else None
        try:
            return Path(hf_hub_download(self.name, file, revision=self.revision))
        except RemoteEntryNotFoundError:
            return None
        except LocalEntryNotFoundError as error:
            # A mirror may answer a bare 404, without the header by which the hub's client knows a missing file.
            if isinstance(error.__cause__, HfHubHTTPError) and error.__cause__.response.status_code == 404:
                return None
            raise

    def is_cached(self, *files: str) -> bool:
        """Whether any of them is."""
        return any(isinstance(try_to_load_from_cache(self.name, file, revision=self.revision), str) for file in files)


def _download(repository: _Repository, trusts_code: bool, weights: bool) -> Path:
    config = repository.fetch(layout.CONFIG)
    if config is None:
        if repository.fetch(layout.ADAPTER_CONFIG):
            raise adapter_error(repository.name)
        raise FileNotFoundError("it has no config.json")
    if config.parent.parent.name == "snapshots":  # all files come from one commit, even if the branch has moved
        repository.revision = config.parent.name
    settings = config.read_text(encoding="utf-8")
    # Weights come last, so their presence shows that a download was finished.
    if not (repository.is_cached(*layout.VOCABULARY_FILES) and repository.is_cached(*layout.WEIGHTS)):
        for name in layout.TOKENIZER_FILES:
            repository.fetch(name)
    if _DECODER.search(settings) or not repository.is_cached(*layout.WEIGHTS):
        _fetch_generation_files(repository)
    if trusts_code and "auto_map" in settings and not any(config.parent.glob("*.py")):
        for name in HfApi().list_repo_files(repository.name, revision=repository.revision):
            if name.endswith(".py"):
                repository.fetch(name)
    if weights:
        _fetch_weights(repository)
    return config.parent


def _fetch_generation_files(repository: _Repository) -> None:
    """Another program may have cached the weights without them. Such a copy must still load with no network."""
    tolerated = [LocalEntryNotFoundError] if constants.HF_HUB_OFFLINE or repository.is_cached(*layout.WEIGHTS) else []
    with suppress(*tolerated):
        for name in _GENERATION_FILES:
            repository.fetch(name)


def _fetch_weights(repository: _Repository) -> None:
    cached_first = sorted(layout.WEIGHTS, key=lambda name: not repository.is_cached(name))
    file = next(filter(None, map(repository.fetch, cached_first)), None)
    if file is None:
        raise FileNotFoundError("it has no PyTorch weights")
    for shard in layout.shards(file):
        repository.fetch(shard)
