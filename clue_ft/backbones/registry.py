"""The backbone that suits a checkpoint."""

from pathlib import Path

from clue_ft.backbones.base import Backbone
from clue_ft.backbones.checkpoint import locate_tokenizer
from clue_ft.backbones.decoder import Decoder
from clue_ft.backbones.encoder import Encoder
from clue_ft.backbones.loading import is_decoder, load_config
from clue_ft.backbones.tokenizer_loading import load_tokenizer
from clue_ft.config.schema import ModelConfig


def open_backbone(
    checkpoint: Path, settings: ModelConfig, to_simplified: bool = False, unpad: bool = True, plain_text: bool = False
) -> Backbone:
    """Reads the config and the tokenizer. With `plain_text` the tokenizer adds no token that it would not by itself."""
    config = load_config(checkpoint, settings)
    tokenizer = load_tokenizer(locate_tokenizer(settings, checkpoint), settings, config, to_simplified, plain_text)
    return (Decoder if is_decoder(config) else Encoder)(checkpoint, settings, config, tokenizer, unpad)
