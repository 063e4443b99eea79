"""`head.words`: the text that stands for each label in a prompt."""

import logging
from collections.abc import Sequence

from clue_ft.utils.errors import UserError, some

log = logging.getLogger(__name__)


def label_words(labels: Sequence[str], given: object) -> list[str]:
    """They pair with the labels by position, and a user who never set `task.labels` may not know its order."""
    words = list(labels) if given is None else given
    if not isinstance(words, list) or len(words) != len(labels):
        raise UserError(
            f"head.words needs a list in square brackets, with words for each label in this order: {some(labels, 15)}."
        )
    pairs = list(zip(labels, map(str, words), strict=True))
    if pairs:
        log.info("Label words: %s", some(map(" → ".join, pairs), 5))
    if crossed := [" → ".join((label, word)) for label, word in pairs if word.strip() in set(labels) - {label}]:
        log.warning(
            "head.words gives a label another label's name (%s). Unless you mean that, put them in this order: %s.",
            some(crossed),
            some(labels, 15),
        )
    return [word for _, word in pairs]
