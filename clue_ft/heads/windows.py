"""Reading a long text through overlapping windows, and merging their logits. An export's predict.py uses this too."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from clue_ft.data.examples import Span

KEPT_ANSWERS = 20
NULL_SPAN = (0, 0)  # stands for "no answer"


def sliding_windows(length: int, size: int, step: int) -> list[slice]:
    """Windows that cover `length` tokens. An empty text has one too."""
    return [slice(start, start + size) for start in range(0, max(length - size, 0) + step, step)]


def question_windows(
    question: list[int], context_length: int, room: int, max_question_length: int, window_step: int
) -> tuple[list[int], list[slice]]:
    """The truncated question, and the windows of the context that fit beside it in `room` tokens.

    However small the room, the question takes at most half of it, and the windows overlap by at least half.
    """
    question = question[: min(max_question_length, room // 2)]
    size = room - len(question)
    return question, sliding_windows(context_length, size, step=max(1, min(window_step, size // 2)))


class ContextLogits(NamedTuple):
    """What a model says about one window of a context."""

    logits: np.ndarray  # [context tokens, 2], for start and end
    offsets: Sequence[Span]  # of those tokens
    null_score: float | None  # of "no answer", if that is allowed


def best_answers(context: str, windows: Iterable[ContextLogits], max_answer_length: int) -> dict[Span, float]:
    """The best spans of all windows with their scores, best first."""
    scores: dict[Span, float] = {}
    for window in windows:
        for span, score in _best_spans(context, window, max_answer_length):
            scores[span] = max(score, scores.get(span, -np.inf))
        if window.null_score is not None:  # it is high in any window without the answer, so the lowest counts
            scores[NULL_SPAN] = min(window.null_score, scores.get(NULL_SPAN, np.inf))
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    return {span: scores[span] for span in ranked[:KEPT_ANSWERS]}


def _best_spans(context: str, window: ContextLogits, max_answer_length: int) -> Iterator[tuple[Span, float]]:
    starts, ends = window.logits.T
    if not len(starts):
        return
    width = min(max_answer_length, len(ends))
    padded = np.concatenate([ends, np.full(width - 1, -np.inf, dtype=ends.dtype)])
    totals = (starts[:, None] + np.lib.stride_tricks.sliding_window_view(padded, width)).ravel()  # [start, length]
    for flat in np.argpartition(-totals, min(KEPT_ANSWERS, len(totals) - 1))[:KEPT_ANSWERS].tolist():
        first, extra = divmod(flat, width)
        if np.isfinite(totals[flat]):
            start = window.offsets[first][0]
            end = window.offsets[first + extra][1]
            text = context[start:end]
            if text.strip():  # SentencePiece and BPE tokens can hold a space, or be nothing else
                yield (end - len(text.lstrip()), start + len(text.rstrip())), float(totals[flat])


class CharacterWindow(NamedTuple):
    ids: list[int]
    indices: np.ndarray  # of its characters in the text
    last_tokens: np.ndarray  # the position in `ids` of each one's last token


def character_windows(indices: np.ndarray, spellings: Sequence[list[int]], room: int) -> Iterator[CharacterWindow]:
    """Windows that overlap by a quarter. `spellings` has the tokens of each of the characters at `indices`."""
    ids = [token for tokens in spellings for token in tokens]
    last_tokens = np.cumsum([len(tokens) for tokens in spellings], dtype=int) - 1
    for window in sliding_windows(len(ids), room, step=room - room // 4):
        held = slice(*np.searchsorted(last_tokens, [window.start, window.stop]))
        yield CharacterWindow(ids[window], indices[held], last_tokens[held] - window.start)


def character_logits(
    length: int, tags: int, windows: Iterable[tuple[np.ndarray, np.ndarray]], outside: bool
) -> np.ndarray:
    """[length, tags], from each window's character indices and their BIO logits.

    A character takes its logits from the window in which it is furthest from an edge.
    """
    logits = np.zeros((length, tags), dtype=np.float32)
    margins = np.full(length, -1)  # stays -1 for a space, which is in no window
    for indices, own in windows:
        order = np.arange(len(indices))
        margin = np.minimum(order, order[::-1])
        better = margin > margins[indices]
        logits[indices[better]] = own[better]
        margins[indices[better]] = margin[better]
    if not outside:  # every character is in a word, so there is no O, and no I after a space
        logits[:, 0] = -np.inf
        logits[1:][margins[:-1] < 0, 2::2] = -np.inf
    return logits
