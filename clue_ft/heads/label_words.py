"""`head.words`: the text that stands for each label in a prompt."""

import logging
from collections.abc import Sequence

from clue_ft.utils.errors import UserError, some

log = logging.getLogger(__name__)


def label_words(labels: Sequence[str], given: object) -> list[str]:
    """In the order of the labels. They are given in that order, or in any as `LABEL=WORDS`."""
    entries = list(labels) if given is None else given
    if not isinstance(entries, list) or len(entries) != len(labels):
        raise UserError(
            f"head.words needs a list in square brackets, with words for each label in this order: {some(labels, 15)}."
        )
    named = None if given is None else _by_name(labels, entries)
    words = named or list(map(str, entries))
    if words:
        log.info("Label words: %s", some(map(" → ".join, zip(labels, words, strict=True)), 5))
    return words


def check_order(labels: Sequence[str], given: Sequence[object] | None) -> None:
    """A user who never set `task.labels` may not know their order. One label's name in another's place shows that."""
    if given is None or _by_name(labels, given):
        return
    pairs = zip(labels, map(str, given), strict=True)
    if crossed := [f"{label} → {words}" for label, words in pairs if words.strip() in set(labels) - {label}]:
        raise UserError(
            f"head.words gives a label another label's name ({some(crossed)}). Put them in this order: "
            f"{some(labels, 15)}. Or say which is whose, as in head.words=[{labels[0]}=...,{labels[1]}=...]."
        )


def _by_name(labels: Sequence[str], entries: Sequence[object]) -> list[str] | None:
    """None if no entry is `LABEL=WORDS`."""
    parts = [str(entry).partition("=") for entry in entries]
    named = {label: words for label, sign, words in parts if sign and label in labels}
    if named and (missing := [label for label in labels if label not in named]):
        raise UserError(f"head.words names some labels, but not {some(missing)}. Write each entry as LABEL=WORDS.")
    return [named[label] for label in labels] if named else None
