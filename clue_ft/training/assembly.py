"""Putting a checkpoint, its tokenizer and a head together."""

import logging
from dataclasses import replace
from pathlib import Path

import torch

from clue_ft.config import Config, ModelConfig
from clue_ft.data.examples import Example
from clue_ft.encoders.encoder import Encoder
from clue_ft.encoders.model import load_config, load_model, position_limit
from clue_ft.encoders.tokenizer import load_tokenizer
from clue_ft.errors import UserError
from clue_ft.heads import make_head
from clue_ft.heads.base import Head
from clue_ft.run_folder import RunFolder
from clue_ft.training.predictor import Predictor
from clue_ft.training.world import World

_CHECKED = "clue_ft_checked_head"  # in a saved config.json: this head needs no second trial

log = logging.getLogger(__name__)


def reopened(folder: RunFolder) -> Config:
    """A finished run's config, for its own weights. Whatever it says, no code that came with the run is executed."""
    config = folder.config()
    if config.head["name"] == "mlm":
        raise UserError(f"{folder.path} only pretrained its encoder, and predicts nothing. Use it as a model.path.")
    words = bool(config.model.words)  # a run from before the key read characters
    config.model = replace(config.model, path=str(folder.weights()), trust_remote_code=False, words=words)
    return config


def load_head(config: Config, checkpoint: Path, example: Example) -> Head:
    """Needs no weights. `example` is any of those that the head will be given."""
    model_config = load_config(checkpoint, config.model)
    tokenizer = load_tokenizer(checkpoint, config.model, model_config, config.data.to_simplified)
    max_length = min(config.data.max_length, position_limit(model_config) or config.data.max_length)
    if max_length < config.data.max_length:
        log.warning("Using data.max_length=%d, since the model has no more positions.", max_length)
    head = make_head(config.head, tokenizer, max_length, config.task.labels)
    if not head.suits(example):
        raise UserError(f"head={config.head['name']} cannot do {config.task.name}. Leave `head` to the task.")
    return head


def load_predictor(config: Config, checkpoint: Path, example: Example, world: World) -> Predictor:
    head = load_head(config, checkpoint, example)
    encoder = _load_encoder(config, config.model, checkpoint, head)
    if head.pretrained and getattr(encoder.network.config, _CHECKED, None) != config.head["name"]:
        # A pretrained head is at home on top of all the layers, so that is where it is tried.
        whole = replace(config.model, num_layers=None)
        head.check(encoder if whole == config.model else _load_encoder(config, whole, checkpoint, head))
        setattr(encoder.network.config, _CHECKED, config.head["name"])
    head.prepare(encoder)
    encoder.tune(config.train.compile, config.train.activation_checkpointing)
    return Predictor(encoder, head, world, config.train.max_tokens)


def _load_encoder(config: Config, model: ModelConfig, checkpoint: Path, head: Head) -> Encoder:
    torch.manual_seed(config.seed)
    model_config = load_config(checkpoint, model)
    network = load_model(checkpoint, model, model_config, head.auto_class, head.output_names, head.pretrained)
    return Encoder(network, head.tokenizer, config.train.unpad)
