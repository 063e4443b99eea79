"""From a filled template to token ids, and back to an answer. An export's predict.py uses this too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

Piece = str | int  # text, or the id of a special token

SEAM_CHARACTERS = 16  # of a context's end, which are tokenized again with each continuation
UNSTABLE_TOKENS = 4  # at the end of the demonstrations, which may merge with what follows


class Tree(NamedTuple):
    trunk: list[int]  # what lies between the shared tokens and the continuations
    branches: list[list[int]]
    is_cut: bool


@dataclass
class Prompter:
    encode: Callable[[list[str]], list[list[int]]]  # as plain text, with no special token
    before: list[Piece]  # every context: any BOS, demonstrations and a chat's opening. Its last piece is text.
    after: list[Piece]  # a chat's turn to the assistant. Its first and last pieces are text.
    start: int  # the token that stands in for an empty context
    max_length: int

    @cached_property
    def lead(self) -> list[int]:
        return self.ids(self.before)

    @cached_property
    def shared(self) -> list[int]:
        """The tokens that begin every example."""
        return self.lead[: -UNSTABLE_TOKENS - 1]

    def ids(self, pieces: Sequence[Piece]) -> list[int]:
        texts = iter(self.encode([piece for piece in pieces if isinstance(piece, str)]))
        return [token for piece in pieces for token in (next(texts) if isinstance(piece, str) else [piece])]

    def tree(self, context: str, continuations: Sequence[str]) -> Tree:
        """Each continuation gets the tokens that it has in the whole text.

        Spaces at the context's end count as the continuation's. If a token spans the seam, the branches all begin
        before it, so that no text is lost and all are scored from one place.
        """
        *pieces, last = self._around(context)
        end = last.rstrip()
        ids = self._lead_first([*pieces, end])
        for tail in (end[-SEAM_CHARACTERS:], end):
            bare, *wholes = self.encode([tail, *(tail + last[len(end) :] + text for text in continuations)])
            kept = min(common_length(bare, whole) for whole in wholes)
            if ids[-(len(bare) - kept + 2) :] == bare[-(len(bare) - kept + 2) :]:
                break
        return self._cut(ids[: len(ids) - len(bare) + kept], [whole[kept:] for whole in wholes])

    def open_tree(self, context: str, answer: list[int]) -> Tree:
        """For generation, which has to go on from the context's own tokens."""
        return self._cut(self._lead_first(self._around(context)), [answer])

    def _around(self, context: str) -> list:
        return [*self.before[:-1], f"{self.before[-1]}{context}{self.after[0]}", *self.after[1:]]

    def _lead_first(self, pieces: Sequence[Piece]) -> list[int]:
        ids = self.ids(pieces)
        if ids[: len(self.shared) + 1] == self.lead[: len(self.shared) + 1] or not self.shared:
            return ids
        own = str(pieces[len(self.before) - 1]).removeprefix(str(self.before[-1]))
        return self.lead + self.ids([own, *pieces[len(self.before) :]])

    def _cut(self, ids: list[int], branches: list[list[int]]) -> Tree:
        """A long context loses its beginning. Demonstrations do not count, and a continuation is never cut."""
        lead = common_length(ids, self.lead)
        room = max(1, self.max_length - max(map(len, branches)) - (0 if self.shared else lead))
        trunk = (ids[:lead] + ids[lead:][-room:])[len(self.shared) :]
        return Tree(trunk or [self.start], branches, len(ids) - lead > room)


def written_answer(text: str) -> str:
    """The first line, less any character of which the limit on tokens has left only the first bytes."""
    return text.strip().partition("\n")[0].rstrip("\ufffd").strip()


def common_length(one: Sequence[int], other: Sequence[int]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (mine, theirs) in pairs if mine != theirs), min(len(one), len(other)))
