"""How a file counts the places of its mentions: in which units, and whether an end is inclusive."""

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
_SLIPS = 0.02  # the share of places that may be wrong in any file
_CONVINCING = 0.1  # the share of mentions that must favour a reading, where the other is possible too


class Place(NamedTuple):
    """A mention as its file gives it."""

    text: str
    start: int
    end: int
    said: str | None  # the mention's own text, if that is given too
    node: Node


class Counting(NamedTuple):
    unit: str
    is_inclusive: bool

    def span(self, place: Place) -> Span:
        """In characters, with an exclusive end. A mention that gives its text shows by that what its end is."""
        if place.said is None:
            end = place.end + self.is_inclusive
        else:
            length = len(_characters_at(place.said, self.unit)) - 1
            end = place.end + (place.end - place.start == length - 1)
        if self.unit == UNITS[0]:
            return place.start, end
        characters = _characters_at(place.text, self.unit)
        return characters.get(place.start, -1), characters.get(end, -1)

    def mention(self, place: Place) -> str | None:
        """None if the place does not fit its text."""
        start, end = self.span(place)
        fits = 0 <= start < end <= len(place.text) and place.said in (None, place.text[start:end])
        return place.text[start:end] if fits else None


def counting_of(places: Sequence[Place], task: TaskConfig, is_lenient: bool) -> Counting:
    """The units that the task names, or else those that the mentions bear out. Only a few texts depend on them."""
    if task.offsets not in (None, *UNITS):
        raise unknown("task.offsets", str(task.offsets), UNITS)
    usual = Counting(task.offsets or UNITS[0], task.typed_as == "inclusive")
    if task.offsets or is_lenient:
        return usual
    affected = spread([place for place in places if _depends_on_units(place)])
    known = {usual.mention(place) for place in places if not _depends_on_units(place)} if affected else set()
    readings: dict[tuple[Span, ...], Counting] = {}
    for counting in (usual._replace(unit=unit) for unit in UNITS):
        readings.setdefault(tuple(map(counting.span, affected)), counting)
    if len(readings) == 1:
        return usual

    def evidence(counting: Counting) -> int:
        mentions = [mention for mention in map(counting.mention, affected) if mention]
        return len(mentions) + sum(mention in known for mention in mentions)

    def whole_words(counting: Counting) -> int:
        return sum(_are_boundaries(place.text, *counting.span(place)) for place in affected)

    best, second = sorted(readings.values(), key=evidence, reverse=True)[:2]
    is_clear = evidence(best) - evidence(second) >= _CONVINCING * len(affected)
    if is_clear or all(place.said is not None for place in affected):
        return best
    others = [counting for counting in readings.values() if counting != usual]
    if best == usual and whole_words(usual) > max(map(whole_words, others)):
        return usual
    other = max(others, key=evidence)
    place = next(place for place in affected if usual.span(place) != other.span(place))
    raise place.node.error(
        f"{place.node.shown()} lies after an emoji, a rare character or CR LF, which tools count differently. "
        f"Set task.offsets=characters if it means {usual.mention(place)!r}, "
        f"or task.offsets={other.unit} if it means {other.mention(place)!r}."
    )


def has_inclusive_ends(places: Sequence[Place]) -> bool:
    """For places without their own text. A file that does not show it is refused, or each mention might be cut."""
    bare = [place for place in places if place.said is None]
    empty = sum(place.start == place.end for place in bare)
    starts = {(place.text, place.start) for place in bare if place.start != place.end}
    # Were the end inclusive, these would run past the text, end in a stop, or overlap the next mention.
    impossible = sum(
        place.text[place.end : place.end + 1] in _STOPS or (place.text, place.end) in starts
        for place in bare
        if place.start != place.end
    )
    if not bare or (impossible > 2 * empty and impossible >= _SLIPS * len(bare)):
        return False
    if empty > 2 * impossible and empty >= _CONVINCING * len(bare):
        return True
    sample = spread([place for place in bare if not _depends_on_units(place)] or bare)
    exclusive = sum(_are_boundaries(place.text, place.end) for place in sample)
    inclusive = sum(_are_boundaries(place.text, place.end + 1) for place in sample)
    if exclusive - inclusive >= _CONVINCING * len(sample) and empty < _CONVINCING * len(bare):
        return False
    if inclusive > exclusive and empty > impossible:
        return True
    text, start, end, _, node = next((place for place in sample if place.start < place.end), sample[0])
    raise node.error(
        f"the file does not show whether a mention's end is inclusive. Set task.typed_as=exclusive if {node.shown()} "
        f"means {text[start:end]!r}, or task.typed_as=inclusive if it means {text[start : end + 1]!r}."
    )


def _depends_on_units(place: Place) -> bool:
    return bool(_COUNTED_OTHERWISE.search(place.text, 0, place.end + 2))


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
