"""What kind of answer a column holds: classes, several labels, numbers or tags. Where it could be two, that is said."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from clue_ft.config.schema import WRITE_A_READER
from clue_ft.data.guess.columns import Fields, plain
from clue_ft.data.guess.content import Nature, spread
from clue_ft.data.guess.layout import is_tag, joined_tags
from clue_ft.data.io.labels import listed, split_labels
from clue_ft.data.io.records import FORMULA_ERRORS, Node, as_number
from clue_ft.utils.errors import UserError

log = logging.getLogger(__name__)

MANY_VALUES = 20
_SCORE_NAMES = ("score", "similarity", "分数", "得分", "相似度")
_CLASS_NAMES = ("class", "category", "code", "类别", "分类", "类型", "编码", "代码")
_RATING_NAMES = ("rating", "star", "stars", "评分", "星级")
_READ_AS = {"classification": "one class", "regression": "a number", "multilabel": "several labels"}
# With the share of a joined cell's parts that must also occur elsewhere. The later ones are also used inside names.
_SEPARATORS = dict.fromkeys(",，、;；|\n┋", 0.5) | dict.fromkeys(("##", "#", "/", "+", "&", "@", " "), 0.8)
# Nothing but a separator looks like these: a word between marks, a run of marks, or a control character.
_LONG_SEPARATOR = re.compile(
    r"(?<=[^\s|#@$_])(?:([|#@$_]+)[A-Za-z]{2,9}\1|<[A-Za-z]{2,9}>|\[(?i:sep)\]|([|#@$&;~^*_])[!-/:-@^|~]{0,3}\2"
    r"|[\x01-\x08\x0e-\x1f])(?=[^\s|#@$_])"
)
_QUANTITY = re.compile(r"([¥￥$€£]?)\s*[+-]?\d[\d,]*(\.\d+)?\s*([%％‰]|[^\W\d]{0,2})")  # such as 85%, ¥3,500 or 4.5分
_PLACE_FIELD = re.compile(r"(start|begin|end)(offset|idx|pos|index)?")


def guess_kind(records: Sequence[Node], fields: Fields) -> str:
    """The name of the head for a file of flat records."""
    _refuse_chats(records, fields)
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
    _refuse_structures(str(records[0].document), column, marked)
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


def guess_separator(cells: Sequence[Any], is_certain: bool = False) -> str | None:
    """What joins several labels in a cell. Nothing does in `very good`, whose parts each have their own place."""
    counts = Counter(cell.strip() for cell in cells if isinstance(cell, str))
    long = _long_separator(counts)
    used = {long: 0.5} if long else {}
    rests = [cell.replace(long, "") for cell in counts] if long else counts
    used |= {short: share for short, share in _SEPARATORS.items() if any(short in rest for rest in rests)}
    for separator, share in used.items():
        split = {cell: split_labels(cell, separator) for cell in counts}
        places = defaultdict(set)
        for parts in split.values():
            for place, part in enumerate(parts):
                places[part].add(place if len(parts) > 1 else None)
        joined = [(len(places[p]) > 1, counts[cell]) for cell, parts in split.items() if len(parts) > 1 for p in parts]
        if sum(count for is_free, count in joined if is_free) > share * sum(count for _, count in joined):
            return separator
    return next((separator for separator, share in used.items() if is_certain and share <= 0.5), None)


def _long_separator(counts: Counter[str]) -> str | None:
    """One that several different cells hold. A word in it must occur nowhere else, or it may be a label itself."""
    found = Counter(own for cell in counts for own in {match[0] for match in _LONG_SEPARATOR.finditer(cell)})
    for separator, cells in found.most_common(3):
        word = re.sub("[^A-Za-z]", "", separator)
        rests = (cell.replace(separator, " ") for cell in counts)
        if word and any(separator[0] in rest or word in rest.split() for rest in rests):
            continue
        parts = {part for cell in counts if separator in cell for part in split_labels(cell, separator)}
        is_named_so = "_" in separator and not parts & counts.keys()  # as in news_of_asia
        if cells > 1 and not is_named_so:
            return separator
    return None


def are_multi_hot(rows: Sequence[Sequence[Any]]) -> bool:
    """Whether each row has a 0 or a 1 for every label, as opposed to the numbers of its labels."""
    is_even = len({len(row) for row in rows}) == 1 and len(rows[0]) > 1
    return is_even and all(as_number(value) in (0, 1) for row in spread(rows) for value in row)


def _refuse_chats(records: Sequence[Node], fields: Fields) -> None:
    for name in (name for name, nature in fields.natures.items() if nature is Nature.LIST):
        turn = next(iter(listed(records[0].value.get(name))), None)
        is_turn = isinstance(turn, dict) and turn.keys() & {"role", "from"} and turn.keys() & {"content", "value"}
        if is_turn and not fields.find("label"):
            raise UserError(
                f"{records[0].document} holds chat turns under {name!r}, which no head learns from. "
                f"Save each example as a text and its label, or {WRITE_A_READER}."
            )


def _refuse_structures(file: str, column: str, values: Sequence[Any]) -> None:
    """Answers that are no labels, numbers or places in the text, such as events, triples or a text to be written."""
    strange = [value for value in values if _is_structure(value)]
    if 2 * len(strange) > len(values):
        raise UserError(
            f"{file}: the answers under {column!r}, such as {str(strange[0])[:40]!r}, are neither labels nor offsets "
            "in the text, which is what an encoder learns. If each is one class after all, set head=classification; "
            f"if the answers are elsewhere, set data.columns.label; or {WRITE_A_READER}."
        )


def _is_structure(value: Any) -> bool:
    if isinstance(value, str):
        return listed(value) == [value] and bool(re.search(r'```|\{\s*"[^"]*"\s*:', value))
    if isinstance(value, dict) and "choices" not in value:
        return not all(isinstance(inner, dict) for inner in value.values())
    first = next(iter(listed(value)), None)
    if isinstance(first, dict):
        return not any(_PLACE_FIELD.fullmatch(plain(name)) for name in first)
    return isinstance(first, list) and sum(as_number(part) is not None for part in first) < 2


def _holds_tags(value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(inner, dict) for inner in value.values())
    tags = joined_tags(value) if isinstance(value, str) else value
    if not isinstance(tags, list) or (isinstance(value, str) and len(tags) < 2):
        return False
    return all(isinstance(tag, list | dict) or is_tag(str(tag).strip()) for tag in tags)


def _kind_of_numbers(file: str, column: str, numbers: dict[str, float], rows: int) -> str | None:
    """Classification where the numbers are codes: by the column's name, or by zeros that no quantity would have."""
    if plain(column) in _CLASS_NAMES or plain(column).removesuffix("id").endswith(_CLASS_NAMES[2:]):
        return "classification"
    if len(numbers) > rows / 2:
        return None
    if any(re.match(r"0\d", cell) for cell in numbers):
        return "classification"
    for cell, number in numbers.items():
        if cell.endswith("0") and not number.is_integer() and cell.rstrip("0") in numbers:
            raise UserError(
                f"{file}: {cell.rstrip('0')} and {cell} under {column!r} are one number, but two codes. "
                "Set head=classification for codes, or head=regression for numbers."
            )
    return None


def _refuse_quantities(file: str, column: str, counts: Counter[str], is_score: bool) -> None:
    """Numbers with a unit. A few grades such as 5星 are classes, as they are without the unit."""
    found = [match for cell in counts if (match := _QUANTITY.fullmatch(cell))]
    marked = [match for match in found if as_number(match[0]) is None]
    if len(found) < 3 or not marked or sum(counts[match[0]] for match in found) < 0.8 * counts.total():
        return
    is_measured = any(match[1] or match[2] or match[3] in ("%", "％", "‰") for match in marked)
    is_long_series = len(found) > MANY_VALUES and len({match[3] for match in marked}) == 1
    if is_score or is_measured or is_long_series:
        raise UserError(
            f"{file}: {marked[0][0]!r} under {column!r} may be a number or a class. For regression, save the column "
            "as plain numbers. For classes, set head=classification."
        )


def _kind_of_cells(column: str, cells: list[Any], file: str, is_pair: bool) -> str:
    def doubt(kind: str, example: object, other: str) -> str:
        cure = f"If it is {_READ_AS[other]}, set head={other}."
        log.warning("%s: %r under %r is read as %s. %s", file, example, column, _READ_AS[kind], cure)
        return kind

    counts = Counter(str(cell).strip() for cell in cells if str(cell) not in FORMULA_ERRORS)
    numbers = {cell: number for cell in counts if (number := as_number(cell)) is not None}
    are_numbers = len(set(numbers.values())) > 2 and sum(map(counts.__getitem__, numbers)) >= 0.8 * len(cells)
    is_score = plain(column) in _SCORE_NAMES
    separator = guess_separator(cells)
    if not are_numbers and not separator:
        _refuse_quantities(file, column, counts, is_score)
    with_comma = [cell for cell in counts if "," in cell]
    if are_numbers and with_comma and not is_score:
        decimals = {cell.partition(",")[2] for cell in with_comma}
        if not numbers.keys() >= set(with_comma) and separator:
            return "multilabel"
        if separator and not decimals <= {"0", "5", "25", "75"}:
            return doubt("multilabel", with_comma[0], "regression")
        return doubt("regression", with_comma[0], "multilabel")
    if are_numbers and not is_score and (kind := _kind_of_numbers(file, column, numbers, len(cells))):
        return kind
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
        joined = [cell for cell in counts if separator in cell]
        if 1 < len(joined) < len(counts):  # and not a path such as 体育##足球 in every cell
            raise UserError(
                f"{file}: {joined[0]!r} under {column!r} may be one class or several labels. "
                "Set head=classification or head=multilabel."
            )
        return doubt("classification", joined[0], "multilabel")
    return "classification"
