"""What kind of answer a column holds: classes, several labels, numbers or tags. Where it could be two, that is said."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from clue_ft.data.guess.columns import Fields, plain
from clue_ft.data.guess.content import Nature, spread
from clue_ft.data.guess.layout import is_tag
from clue_ft.data.io.records import Node, as_number
from clue_ft.data.io.tables import as_literal

log = logging.getLogger(__name__)

MANY_VALUES = 20
_SCORE_NAMES = ("score", "similarity", "分数", "得分", "相似度")
_RATING_NAMES = ("rating", "star", "stars", "评分", "星级")
_READ_AS = {"classification": "one class", "regression": "a number", "multilabel": "several labels"}
# With the share of a joined cell's parts that must also occur elsewhere. The later ones are also used inside names.
_SEPARATORS = dict.fromkeys(",，、;；|", 0.5) | dict.fromkeys(("##", "#", "/", "+", "&", "@", " "), 0.8)


def guess_kind(records: Sequence[Node], fields: Fields) -> str:
    """The name of the head for a file of flat records."""
    if fields.options() and not fields.named("text") and fields.find("label"):
        return "choice"
    if fields.flags():
        return "multilabel"
    if not fields.find("label"):
        fields.texts(fields.has_pair())  # of two faults, a user looks for the text's first
    column = fields.need("label")[0]
    rows = [record.value for record in records if isinstance(record.value, dict)]
    values = [row[column] for row in rows if row.get(column) not in (None, "")]
    if not fields.named("text") and fields.find("question") and (context := fields.find("context")):
        pairs = [(row[column], str(row.get(context[0]))) for row in spread(rows) if row.get(column)]
        are_inside = all(not isinstance(answer, str) or answer.strip() in text for answer, text in pairs)
        if plain(column) in ("answer", "answers", "答案") or (are_inside and len({str(a) for a, _ in pairs}) > 2):
            return "span"
    marked = [value for value in spread(values) if value not in ([], {})]
    if (
        (tokens := fields.find("tokens"))
        and fields.natures[tokens[0]] is Nature.LIST
        and all(isinstance(v, list) for v in marked)
    ):
        return "tagging"
    if values and sum(map(_holds_tags, marked)) >= 0.8 * len(marked):
        return "tagging"
    if any(len(listed(value)) > 1 for value in values):
        return "multilabel"
    cells = [cell for value in values for cell in listed(value)]
    return _kind_of_cells(column, cells, str(records[0].document), fields.has_pair())


def listed(value: Any) -> list[Any]:
    """A list of labels, however it is wrapped."""
    if isinstance(value, str) and value.startswith('{"choices"'):
        value = as_literal(value) or value
    value = value.get("choices", value) if isinstance(value, dict) else value  # Label Studio's short exports
    return value if isinstance(value, list) else [value]


def label_items(value: Any, separator: str | None) -> list[Any]:
    return (
        split_labels(value, separator)
        if separator and isinstance(value, str) and listed(value) == [value]
        else listed(value)
    )


def guess_separator(cells: Sequence[Any], is_certain: bool = False) -> str | None:
    """What joins several labels in a cell. Nothing does in `very good`, whose parts each have their own place."""
    counts = Counter(cell.strip() for cell in cells if isinstance(cell, str))
    used = [separator for separator in _SEPARATORS if any(separator in cell for cell in counts)]
    for separator in used:
        split = {cell: split_labels(cell, separator) for cell in counts}
        places = defaultdict(set)
        for parts in split.values():
            for place, part in enumerate(parts):
                places[part].add(place if len(parts) > 1 else None)
        joined = [(len(places[p]) > 1, counts[cell]) for cell, parts in split.items() if len(parts) > 1 for p in parts]
        if sum(count for is_free, count in joined if is_free) > _SEPARATORS[separator] * sum(c for _, c in joined):
            return separator
    return used[0] if is_certain and used and _SEPARATORS[used[0]] <= 0.5 else None


def split_labels(cell: str, separator: str) -> list[str]:
    """A comma or a semicolon may be typed in either width."""
    pattern = next((f"[{alike}]" for alike in (",，、", ";；") if separator in alike), re.escape(separator))
    return [part.strip() for part in re.split(pattern, cell) if part.strip()]


def are_multi_hot(rows: Sequence[Sequence[Any]]) -> bool:
    """Whether each row has a 0 or a 1 for every label, as opposed to the numbers of its labels."""
    is_even = len({len(row) for row in rows}) == 1 and len(rows[0]) > 1
    return is_even and all(as_number(value) in (0, 1) for row in spread(rows) for value in row)


def _holds_tags(value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(inner, dict) for inner in value.values())
    tags = re.split(r"[\s\x02]+", value.strip()) if isinstance(value, str) else value
    if not isinstance(tags, list) or (isinstance(value, str) and len(tags) < 2):
        return False
    return all(isinstance(tag, list | dict) or is_tag(str(tag).strip()) for tag in tags)


def _kind_of_cells(column: str, cells: list[Any], file: str, is_pair: bool) -> str:
    def doubt(kind: str, example: object, other: str) -> str:
        cure = f"If it is {_READ_AS[other]}, set head={other}."
        log.warning("%s: %r under %r is read as %s. %s", file, example, column, _READ_AS[kind], cure)
        return kind

    counts = Counter(str(cell).strip() for cell in cells)
    numbers = {cell: number for cell in counts if (number := as_number(cell)) is not None}
    are_numbers = len(set(numbers.values())) > 2 and sum(map(counts.__getitem__, numbers)) >= 0.8 * len(cells)
    is_score, separator = plain(column) in _SCORE_NAMES, guess_separator(cells)
    with_comma = [cell for cell in counts if "," in cell]
    if are_numbers and with_comma and not is_score:
        decimals = {cell.partition(",")[2] for cell in with_comma}
        if not numbers.keys() >= set(with_comma) and separator:
            return "multilabel"
        if separator and not decimals <= {"0", "5", "25", "75"}:
            return doubt("multilabel", with_comma[0], "regression")
        return doubt("regression", with_comma[0], "multilabel")
    if are_numbers:
        fractions = [cell for cell, number in numbers.items() if not number.is_integer()]
        if fractions and not is_score and len(counts) <= min(MANY_VALUES, len(cells) / 2):
            return doubt("regression", fractions[0], "classification")
        if fractions or is_score or len(set(numbers.values())) > max(MANY_VALUES, len(cells) / 2):
            return "regression"
        if plain(column) in _RATING_NAMES or (is_pair and len(numbers) > 3):  # stars, or grades of similarity
            return doubt("classification", next(iter(numbers)), "regression")
    if separator or are_multi_hot([re.split(r"[ ,]+", cell) for cell in counts]):
        return "multilabel"
    if separator := guess_separator(cells, is_certain=True):
        return doubt("classification", next(cell for cell in counts if separator in cell), "multilabel")
    return "classification"
