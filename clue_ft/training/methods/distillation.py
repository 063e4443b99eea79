"""Distillation: learning a teacher's probabilities beside the labels (Hinton et al., 2015).

A teacher speaks through the scores that ensembles average, so its tokenizer and its head may differ from the student's.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from clue_ft.config import TrainConfig
from clue_ft.data.examples import Example
from clue_ft.heads.base import Batch, Head
from clue_ft.run_folder import RunFolder
from clue_ft.scoring.ensemble import average
from clue_ft.scoring.scores import Scores
from clue_ft.training.assembly import load_predictor, reopened
from clue_ft.training.world import World

log = logging.getLogger(__name__)


def teacher_scores(
    teachers: Sequence[RunFolder], examples: Sequence[Example], settings: TrainConfig, cache: Path, world: World
) -> Scores:
    """They are made once, one teacher at a time, and kept in `cache` for a resumed run."""

    def predict(teacher: RunFolder) -> Scores:
        log.info("Asking the teacher %s.", teacher.path.name)
        config = reopened(teacher)
        config.train = replace(config.train, max_tokens=settings.max_tokens, compile=False)
        return load_predictor(config, teacher.model, examples[0], world)(examples, "teacher")

    if world.on_main(cache.is_file):
        return world.on_main(lambda: Scores.load(cache, len(examples)))
    scores = average([predict(teacher) for teacher in teachers])
    world.on_main(lambda: scores.save(cache))
    return scores


def distilled(loss: Tensor, head: Head, logits: Tensor, batch: Batch, settings: TrainConfig) -> Tensor:
    """The temperature's square keeps the gradient's size as it softens both sides. For numbers the two cancel."""
    heat, share = settings.temperature, settings.teacher_weight
    return (1 - share) * loss + share * heat**2 * head.divergence(batch["taught"] / heat, logits / heat, batch)
