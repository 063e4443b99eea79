"""Files that are neither tables nor plain records, turned into records with a `text` and a `label`."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from clue_ft.data.account import Account
from clue_ft.data.examples import WORD
from clue_ft.data.io.records import Node, with_index
from clue_ft.data.io.tables import Sheet, numbered_lines
from clue_ft.utils.errors import some

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
# [ and ]tag enclose a compound in the People's Daily corpus, whose words keep their own tags. {...} is a reading.
WORD_AND_TAG = re.compile(r"(?:\[(?=[^/_]))?(.+?)(?:\{\w+\})?[/_]([A-Za-z]+\d?(?:-[\w.]+)?)(?:\]/?[A-Za-z]+)?")
_LINE_ID = re.compile(r"\d{8}-\d+-\d+-\d+/m")


def join_tokens(tokens: Sequence[str]) -> str:
    """Chinese needs no spaces, and two Latin words do."""
    pieces = []
    for before, token in zip(["", *tokens], tokens, strict=False):
        are_words = all(own.isascii() and own.isalnum() for own in (before, token)) and len(before + token) > 2
        pieces.append(" " * are_words + token)
    return "".join(pieces)


def offsets_of(tokens: Sequence[str], text: str) -> Iterator[tuple[int, int]]:
    end = 0
    for token in tokens:
        start = text.index(token, end)
        end = start + len(token)
        yield start, end


def read_lines(layout: str, text: str, sheet: Sheet, account: Account, keeps_empty: bool) -> list[Node]:
    records = []
    for number, line in account.enter(numbered_lines(text)):
        try:
            if line.strip():
                records.append(Node(LINE_LAYOUTS[layout](line.strip()), sheet, number))
            elif keeps_empty:
                records.append(Node({"text": "", "label": []}, sheet, number))
            else:
                account.pass_over(1)
        except ValueError as error:
            account.skip(sheet.error(number, str(error)))
    if layout == "word_tag":
        _settle_tags([record.value for record in records])
    return records


def _settle_tags(records: list[dict[str, Any]]) -> None:
    """The tags may be BIO, and not each word's class. In MSRA's entities, `o` marks all the rest of a text."""
    tags = Counter(tag for record in records for _, _, tag in record["label"])
    are_bio = any(tag[0] == "B" for tag in tags) and all(re.fullmatch(r"O|[BIMESLU](-.+)?", tag) for tag in tags)
    outside = next((tag for tag, _ in tags.most_common(1) if tag in ("o", "O")), None)
    for record in records:
        spans, text = record["label"], record["text"]
        if are_bio:
            record |= {"text": [text[start:end] for start, end, _ in spans], "label": [tag for *_, tag in spans]}
        else:
            record["label"] = [span for span in spans if span[2] != outside]


def _fasttext(line: str) -> dict[str, Any]:
    labels = [label.rstrip(",") for label in FASTTEXT_LABEL.findall(line)]
    return {"text": re.sub(r"^\s*(, )?", "", FASTTEXT_LABEL.sub("", line)).strip() or None, "label": labels}


def _text_label(line: str) -> dict[str, Any]:
    *text, label = line.rsplit(maxsplit=1)
    return {"text": text[0], "label": label} if text else {"text": label, "label": None}


def _label_text(line: str) -> dict[str, Any]:
    label, *text = line.split(maxsplit=1)
    return {"text": text[0] if text else None, "label": label}


def _words(line: str) -> dict[str, Any]:
    return _tagged([(word, WORD) for word in line.split()])


def _words_and_tags(line: str) -> dict[str, Any]:
    first, *others = tokens = line.split()
    has_id, pairs = bool(others and _LINE_ID.fullmatch(first)), []
    for token in others if has_id else tokens:
        if (match := WORD_AND_TAG.fullmatch(token)) is None:
            raise ValueError(f"{token[:40]!r} is not of the form word/tag.")
        pairs.append((match[1], match[2]))
    return _tagged(pairs) | ({"id": first.removesuffix("/m")} if has_id else {})


def _tagged(pairs: list[tuple[str, str]]) -> dict[str, Any]:
    text = join_tokens(words := [word for word, _ in pairs])
    return {"text": text, "label": [[*at, tag] for at, (_, tag) in zip(offsets_of(words, text), pairs, strict=True)]}


LINE_LAYOUTS: dict[str, Callable[[str], dict[str, Any]]] = {
    "fasttext": _fasttext,
    "text_label": _text_label,
    "label_text": _label_text,
    "words": _words,
    "word_tag": _words_and_tags,
}


def unwrapped(records: list[Node], repairs: Counter[str]) -> list[Node]:
    """The flat records inside the JSON of pandas, Label Studio and others. SQuAD's articles stay as they are."""
    first = records[0].value if records and isinstance(records[0].value, dict) else {}
    data = first.get("data")
    if isinstance(data, dict) and first.keys() & {"annotations", "completions", "predictions"}:
        return _label_studio(records, repairs)
    if len(records) != 1 or not first:
        return records
    sets = [name for name, value in first.items() if _are_records(value)]
    if len(sets) > 1 and all(first[name][0].keys() & first[sets[0]][0].keys() for name in sets) and "text" not in first:
        raise records[0].error(f"there are records under {some(sets)}. Save each set as a file of its own.")
    if isinstance(data, list) and isinstance(first.get("columns"), list):  # pandas' orient="split"
        rows = records[0].field("data").items()
        names = [str(name) for name in first["columns"]]
        rows = [row.with_value(dict(zip(names, (cell.value for cell in row.items()), strict=False))) for row in rows]
        return with_index(rows, first["index"] if isinstance(first.get("index"), list) else [])
    if isinstance(data, list) and data and isinstance(data[0], dict) and not data[0].keys() & {"paragraphs", "qas"}:
        return records[0].field("data").items()
    if all(isinstance(column, dict) and column and all(map(str.isdecimal, column)) for column in first.values()):
        keys = dict.fromkeys(key for column in first.values() for key in column)  # pandas' default, column by column
        rows = [records[0].with_value({name: column.get(key) for name, column in first.items()}) for key in keys]
        return with_index(rows, list(keys))
    return records


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def named_cells(record: Node, labelled: bool) -> Node:
    """A list's items are numbered columns, but for spaCy's [text, {"entities": ...}] and C3's [[sentences], ...]."""
    match record.value:
        case str() | None if not labelled:
            return record.with_value({"text": record.value})
        case [str(text), dict(fields)]:
            return record.with_value({"text": text} | fields)
        case [str() | int() | float(), *_]:
            return record.with_value({str(number): cell for number, cell in enumerate(record.value, 1)})
    return record


def _label_studio(tasks: list[Node], repairs: Counter[str]) -> list[Node]:
    """Each task's data, and a field for each control, which a task without an annotation lacks."""
    answers = [_annotation(task, repairs) for task in tasks]
    controls = list(dict.fromkeys(name for own in answers for name in own or ()))
    names = {control: control if len(controls) > 1 else "label" for control in controls}
    return [
        task.with_value(
            {"id": task.value.get("id")}
            | {name: node.value for name, node in task.field("data").fields().items() if name not in names.values()}
            | ({} if own is None else {name: own.get(control, []) for control, name in names.items()})
        )
        for task, own in zip(tasks, answers, strict=True)
    ]


def _annotation(task: Node, repairs: Counter[str]) -> dict[str, list[Any]] | None:
    given = task.get("annotations", "completions")
    annotations = [one for one in (given.items() if given else []) if not _is_set(one, "was_cancelled")]
    if not annotations:
        return None
    if len(annotations) > 1:
        repairs["further annotations of a task left out"] += len(annotations) - 1
    controls: dict[str, list[Any]] = {}
    for result in max(annotations, key=lambda one: _is_set(one, "ground_truth")).field("result").items():
        value, name = result.get("value"), result.get("from_name")
        answers = value.get("choices", "labels", "rating", "number") if value else None
        if value is None or answers is None or name is None:
            repairs["results that are no label, span or rating left out"] += 1
        else:
            found = answers.value if isinstance(answers.value, list) else [answers.value]
            spans = [value.value | {"label": label} for label in found]
            controls.setdefault(name.text(), []).extend(spans if value.get("start") else found)
    return controls


def _is_set(node: Node, name: str) -> bool:
    return (field := node.get(name)) is not None and bool(field.value)
