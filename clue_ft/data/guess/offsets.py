"""How a file counts the offsets of its mentions: in which units, and whether an end is inclusive."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from clue_ft.config.schema import TaskConfig
from clue_ft.data.examples import Span
from clue_ft.data.guess.content import spread
from clue_ft.data.io.records import Node
from clue_ft.data.segmenter import segment
from clue_ft.utils.errors import unknown

# Tools that run in a browser count an emoji or a rare character as two, and may count CR LF as one.
UNITS = ("characters", "utf16", "characters_lf", "utf16_lf")
_COUNTED_OTHERWISE = re.compile("[\U00010000-\U0010ffff]|\r\n")
_STOPS = "，。！？；：、,!?;: \t\r\n"
_SLIPS = 0.02  # the share of mentions that may be wrong in any file
_CONVINCING = 0.1  # the share of mentions that must favour a reading, where the other is possible too


class RawMention(NamedTuple):
    """A mention as its file gives it."""

    text: str
    start: int
    end: int
    said: str | None  # the mention's own text, if that is given too
    node: Node


class Counting(NamedTuple):
    unit: str
    is_inclusive: bool

    def span(self, raw: RawMention) -> Span:
        """In characters, with an exclusive end. A mention's own text tells whether its end was inclusive."""
        if raw.said is None:
            end = raw.end + self.is_inclusive
        else:
            length = len(_characters_at(raw.said, self.unit)) - 1
            end = raw.end + (raw.end - raw.start == length - 1)
        if self.unit == UNITS[0]:
            return raw.start, end
        characters = _characters_at(raw.text, self.unit)
        return characters.get(raw.start, -1), characters.get(end, -1)

    def mention(self, raw: RawMention) -> str | None:
        """None if the offsets do not fit the text."""
        start, end = self.span(raw)
        fits = 0 <= start < end <= len(raw.text) and raw.said in (None, raw.text[start:end])
        return raw.text[start:end] if fits else None


def counting_of(given: Sequence[RawMention], task: TaskConfig, is_lenient: bool) -> Counting:
    """The units that the task names, or else those that the mentions bear out. Only a few texts depend on them."""
    if task.offsets not in (None, *UNITS):
        raise unknown("task.offsets", str(task.offsets), UNITS)
    usual = Counting(task.offsets or UNITS[0], task.typed_as == "inclusive")
    if task.offsets or is_lenient:
        return usual
    affected = spread([raw for raw in given if _depends_on_units(raw)])
    known = {usual.mention(raw) for raw in given if not _depends_on_units(raw)} if affected else set()
    readings: dict[tuple[Span, ...], Counting] = {}
    for counting in (usual._replace(unit=unit) for unit in UNITS):
        readings.setdefault(tuple(map(counting.span, affected)), counting)
    if len(readings) == 1:
        return usual

    def evidence(counting: Counting) -> int:
        mentions = [mention for mention in map(counting.mention, affected) if mention]
        return len(mentions) + sum(mention in known for mention in mentions)

    def whole_words(counting: Counting) -> int:
        return sum(_are_boundaries(raw.text, *counting.span(raw)) for raw in affected)

    best, second = sorted(readings.values(), key=evidence, reverse=True)[:2]
    is_clear = evidence(best) - evidence(second) >= _CONVINCING * len(affected)
    if is_clear or all(raw.said is not None for raw in affected):
        return best
    others = [counting for counting in readings.values() if counting != usual]
    if best == usual and whole_words(usual) > max(map(whole_words, others)):
        return usual
    other = max(others, key=evidence)
    raw = next(raw for raw in affected if usual.span(raw) != other.span(raw))
    raise raw.node.error(
        f"{raw.node.shown()} lies after an emoji, a rare character or CR LF, which tools count differently. "
        f"Set task.offsets=characters if it means {usual.mention(raw)!r}, "
        f"or task.offsets={other.unit} if it means {other.mention(raw)!r}."
    )


def has_inclusive_ends(given: Sequence[RawMention]) -> bool:
    """For mentions without their own text. A file that does not show it is refused, or each mention might be cut."""
    bare = [raw for raw in given if raw.said is None]
    empty = sum(raw.start == raw.end for raw in bare)
    starts = {(raw.text, raw.start) for raw in bare if raw.start != raw.end}
    # Were the end inclusive, these would run past the text, end in a stop, or overlap the next mention.
    impossible = sum(
        raw.text[raw.end : raw.end + 1] in _STOPS or (raw.text, raw.end) in starts
        for raw in bare
        if raw.start != raw.end
    )
    if not bare or (impossible > 2 * empty and impossible >= _SLIPS * len(bare)):
        return False
    if empty > 2 * impossible and empty >= _CONVINCING * len(bare):
        return True
    sample = spread([raw for raw in bare if not _depends_on_units(raw)] or bare)
    exclusive = sum(_are_boundaries(raw.text, raw.end) for raw in sample)
    inclusive = sum(_are_boundaries(raw.text, raw.end + 1) for raw in sample)
    if exclusive - inclusive >= _CONVINCING * len(sample) and empty < _CONVINCING * len(bare):
        return False
    if inclusive > exclusive and empty > impossible:
        return True
    text, start, end, _, node = next((raw for raw in sample if raw.start < raw.end), sample[0])
    raise node.error(
        f"the file does not show whether a mention's end is inclusive. Set task.typed_as=exclusive if {node.shown()} "
        f"means {text[start:end]!r}, or task.typed_as=inclusive if it means {text[start : end + 1]!r}."
    )


def _depends_on_units(raw: RawMention) -> bool:
    return bool(_COUNTED_OTHERWISE.search(raw.text, 0, raw.end + 2))


@lru_cache(maxsize=64)
def _characters_at(text: str, unit: str) -> dict[int, int]:
    """For each offset in these units, the index of the character that starts there. The text's end is one too."""
    sizes = [2 if unit.startswith("utf16") and ord(character) > 0xFFFF else 1 for character in text]
    for line_end in re.finditer("\r\n", text) if unit.endswith("_lf") else ():
        sizes[line_end.start()] = 0
    characters: dict[int, int] = {}
    for index, offset in enumerate(accumulate(sizes, initial=0)):
        characters.setdefault(offset, index)
    return dict.fromkeys(range(sum(sizes) + 1), -1) | characters  # an offset inside a character starts none


def _are_boundaries(text: str, *offsets: int) -> bool:
    """Whether no word runs across any of them."""
    return _boundaries(text).issuperset(offsets)


@lru_cache(maxsize=1024)
def _boundaries(text: str) -> frozenset[int]:
    return frozenset({0, *(end for _, end in segment(text, new_words=False))})
