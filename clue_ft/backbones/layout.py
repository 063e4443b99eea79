"""The files that a checkpoint's folder may hold."""

import json
from pathlib import Path

from clue_ft.utils.errors import UserError

CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"
WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
SENTENCEPIECE_FILES = ("spiece.model", "sentencepiece.bpe.model", "spm.model", "tokenizer.model")
VOCABULARY_FILES = ("tokenizer.json", "vocab.txt", "vocab.json", *SENTENCEPIECE_FILES)
TOKENIZER_SETTINGS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
TOKENIZER_FILES = (*VOCABULARY_FILES, "merges.txt", *TOKENIZER_SETTINGS)


def weight_files(folder: Path) -> list[str]:
    """The file that `transformers` will load, then any shards that it lists."""
    named = json.loads((folder / CONFIG).read_bytes()).get("transformers_weights")
    first = named or next(name for name in WEIGHTS if (folder / name).is_file())
    return [first, *shards(folder / first)]


def shards(weights: Path) -> list[str]:
    if weights.suffix != ".json":
        return []
    try:
        return sorted(set(json.loads(weights.read_bytes())["weight_map"].values()))
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(f"{weights} does not list the shards of the weights. Get a fresh copy.") from error
