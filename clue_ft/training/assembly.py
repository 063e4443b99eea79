"""Putting a checkpoint, its tokenizer and a head together."""

import logging
from pathlib import Path

import torch

from clue_ft.config import Config
from clue_ft.data.examples import Example
from clue_ft.encoders.encoder import Encoder
from clue_ft.encoders.model import load_config, load_model, position_limit
from clue_ft.encoders.tokenizer import load_tokenizer
from clue_ft.errors import UserError
from clue_ft.heads import make_head
from clue_ft.heads.base import Head
from clue_ft.training.predictor import Predictor
from clue_ft.training.world import World

log = logging.getLogger(__name__)


def load_head(config: Config, checkpoint: Path, example: Example) -> Head:
    """Needs no weights. `example` is any of those that the head will be given."""
    model_config = load_config(checkpoint, config.model)
    tokenizer = load_tokenizer(checkpoint, config.model, model_config, config.data.to_simplified)
    max_length = min(config.data.max_length, position_limit(model_config) or config.data.max_length)
    if max_length < config.data.max_length:
        log.warning("Using data.max_length=%d, since the model has no more positions.", max_length)
    head = make_head(config.head, tokenizer, max_length, config.task.labels)
    if not isinstance(example, head.example_types):
        raise UserError(f"head={config.head['name']} cannot do {config.task.name}. Leave `head` to the task.")
    return head


def load_predictor(config: Config, checkpoint: Path, example: Example, world: World) -> Predictor:
    head = load_head(config, checkpoint, example)
    torch.manual_seed(config.seed)
    model_config = load_config(checkpoint, config.model)
    network = load_model(checkpoint, config.model, model_config, head.auto_class, head.output_names)
    return Predictor(Encoder(network, head.tokenizer, config.train.unpad), head, world, config.train.max_tokens)
