"""How a file is laid out, by its content. Its ending only settles what the content leaves open."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from clue_ft.config.schema import WRITE_A_READER
from clue_ft.data.guess.columns import is_obvious, plain
from clue_ft.data.guess.content import spread
from clue_ft.data.io.layouts import FASTTEXT_LABEL, WORD_AND_TAG
from clue_ft.data.io.records import Node
from clue_ft.data.io.text import File, lines_of, read_bytes, read_text
from clue_ft.data.readers.tagged import CONLLU_WIDTH
from clue_ft.utils.errors import UserError

TAG = re.compile(r"O|([BIMESLU])[-_](\S+)|([BIMES])")
TOKEN_AND_TAG = re.compile(r"(\S+|\s)(?:[ \t]+\S+)*?[ \t]+(\S+)\s*")
_LINE_ENDINGS = (".bio", ".bmes", ".bioes", ".iob", ".conll", ".char")
_LINES_SEEN = 200
_CURE = f"Save its examples as a plain CSV or JSON file, or {WRITE_A_READER}."
# Files that hold no examples as they are, by how they start.
_OTHER_BYTES = {
    "compressed": rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd",
    "a pickle": rb"\x80[\x04\x05]\x95",
    "an Arrow file": rb"ARROW1|\xff{4}",
    "a database": rb"SQLite format",
    "a PDF": rb"%PDF-",
}
_OTHER_TEXTS = {
    "HTML or XML": r"\s*<(\?xml|!doctype|html\b)",
    "brat's standoff annotation, which holds no texts": r"T\d+\t\S+ \d+ \d+[\d; ]*\t",
}


def container_of(file: File, encoding: str | None) -> str:
    """workbook, parquet, json or text."""
    ending, start = file.suffix.lower(), read_bytes(file)[:100]
    is_zip = start.startswith(b"PK\x03\x04")
    if start.startswith(b"\xd0\xcf\x11\xe0") or (is_zip and ending in (".ods", ".numbers")):
        raise UserError(f"Cannot read {file}: this kind of spreadsheet is not supported. Save it as .xlsx or .csv.")
    if what := next((what for what, mark in _OTHER_BYTES.items() if re.match(mark, start)), None):
        raise UserError(f"Cannot read {file}: it is {what}. {_CURE}")
    if is_zip or start.startswith(b"PAR1"):
        return "workbook" if is_zip else "parquet"
    text = read_text(file, encoding)[:50_000]
    if what := next((what for what, mark in _OTHER_TEXTS.items() if re.match(mark, text, re.IGNORECASE)), None):
        raise UserError(f"Cannot read {file}: it is {what}. {_CURE}")
    if ending in (".json", ".jsonl"):  # broken JSON should be reported as such
        lines = [line for line in lines_of(text) if line.strip()]
        is_table = len(lines) > 1 and all(re.match(r"[^\[{<]*[,\t]", line) for line in lines[:2])
        return "text" if is_table else "json"
    return "json" if re.match(r'\s*(\{\s*"|\[\s*[\[{]\s*(["\[\]{}\d-]|null|true|false))', text) else "text"


def token_layout(file: File, encoding: str | None) -> str | None:
    """For a file with a token a line: conllu or bio."""
    if container_of(file, encoding) != "text":
        return None
    ending, lines = file.suffix.lower(), lines_of(read_text(file, encoding)[:50_000])[:_LINES_SEEN]
    filled = [line for line in lines if line.strip()]
    if ending == ".conllu" or any(line.startswith("1\t") and line.count("\t") == CONLLU_WIDTH - 1 for line in filled):
        return "conllu"
    if filled and is_remark(1, filled[0]) and any(sum(map(is_tag, joined_tags(line))) > 2 for line in filled):
        return None  # a header, and a text with all its tags in each row
    is_bio = (_are_tagged_tokens(filled) or _are_sentences_of_tokens(lines)) and ending != ".csv"
    return "bio" if is_bio or ending in _LINE_ENDINGS else None


def as_bio(lines: list[str]) -> list[str]:
    """Respells other tags: o or 0 for O, and bare labels, of which a run is one mention if there is an O at all."""
    matches = [None if is_remark(at, line) else TOKEN_AND_TAG.fullmatch(line) for at, line in enumerate(lines, 1)]
    counts = Counter(match[2] for match in matches if match)
    outside = next((tag for tag in ("O", "o", "0") if tag in counts), None)
    are_bare = not any(is_tag(tag) for tag in counts if tag != outside)
    respelt, before = [], None
    for line, match in zip(lines, matches, strict=True):
        tag = match[2] if match else None
        if match and (tag == outside or are_bare):
            role = "I" if outside and tag == before else "B"
            line = line[: match.start(2)] + ("O" if tag == outside else f"{role}-{tag}")
        respelt.append(line)
        before = tag
    return respelt


def as_sentences(rows: list[Node]) -> list[Node]:
    """A table of a token and its tag a row becomes a record for each sentence. Any other stays as it is.

    A sentence ends at an empty row, or where a column such as `sentence_id` changes.
    """
    seen = [row.value for row in rows[:_LINES_SEEN]]
    columns = {name: [str(row[name]).strip() for row in seen if row[name] is not None] for name in seen[0]}
    tags = [name for name, cells in columns.items() if _are_tags(cells)]
    numbering = [name for name in columns if re.fullmatch(r"(sent(ence)?|句子)(id|no|#|编号|序号)", plain(name))]
    tokens = [
        name
        for name, cells in columns.items()
        if name not in tags + numbering and not all(map(str.isdecimal, cells)) and sum(map(len, cells)) < 6 * len(cells)
    ]
    if len(tags) != 1 or not tokens:
        return rows
    token = max(tokens, key=lambda name: len(set(columns[name])))  # and not the part of speech
    sentences: list[Node] = []
    number, last_row = None, -1
    for row in (row for row in rows if not row.is_empty):
        own = (row.value[numbering[0]] or number) if numbering else None
        if own != number or row.start != last_row + 1:
            others = {name: cell for name, cell in row.value.items() if name not in (token, *tags)}  # to name as unused
            sentences.append(row.with_value(others | {"tokens": [], "label": []}))
        sentences[-1].value["tokens"].append(str(row.value[token] or " ").strip() or " ")
        sentences[-1].value["label"].append(row.value[tags[0]])
        number, last_row = own, row.start
    return sentences if len(sentences) > 1 else rows


def _are_tags(cells: list[str]) -> bool:
    roles = {cell[0] for cell in cells if is_tag(cell)}
    return "B" in roles and bool(roles & set("IME")) and sum(map(is_tag, cells)) >= 0.95 * len(cells)


def has_positions(lines: Sequence[str]) -> bool:
    """Whether each character is followed by its position in its word, as in Weibo NER: 北0 京1."""
    tokens = [line.split()[0] for line in spread(lines) if len(line.split()) > 1 and is_tag(line.split()[-1])]
    return all(re.fullmatch(r".+\d", token) for token in tokens) and any(re.fullmatch(r"\D0", t) for t in tokens)


def line_layout(text: str) -> str | None:
    """For a file with an example a line and no delimiter: a name from `LINE_LAYOUTS`."""
    lines = [line.split() for line in spread(lines_of(text)) if line.strip()]
    tokens = [token for line in lines for token in line]
    if sum(len(line) > 1 for line in lines) < 0.6 * len(lines) or not lines:
        return None
    if sum(bool(WORD_AND_TAG.fullmatch(token)) for token in tokens) > 0.9 * len(tokens):
        return "word_tag"
    is_segmented = len(tokens) >= 3 * len(lines) and sum(map(len, tokens)) < 3.5 * len(tokens)
    for layout, edge in (("text_label", -1), ("label_text", 0)):
        counts = Counter(line[edge] for line in lines)
        are_classes = 1 < len(counts) <= len(lines) / 2 and all(re.search(r"[^\W_]", label) for label in counts)
        # A few common words may begin or end every sentence of a small segmented file.
        are_words = is_segmented and not all(map(str.isascii, counts)) and len(counts) > len(lines) / 4
        if are_classes and not are_words:
            return layout
    return "words" if is_segmented else None


def is_fasttext(text: str) -> bool:
    lines = [line for line in lines_of(text[:50_000])[:_LINES_SEEN] if line.strip()]
    return sum(bool(FASTTEXT_LABEL.search(line)) for line in lines) > len(lines) / 2


def is_tag(text: str) -> bool:
    return bool(TAG.fullmatch(prefixed(text)))


def joined_tags(cell: str) -> list[str]:
    """The tags in one cell. Marks such as commas join them only if some are more than a letter, as sizes are not."""
    tags = re.split(r"[\s\x00-\x1f\x7f]+", cell.strip())
    finer = re.split(r"[\s,，、;|/]+", cell.strip())
    is_finer = len(tags) < len(finer) and all(map(is_tag, finer)) and any(tag == "O" or tag[1:] for tag in finer)
    return [tag for tag in (finer if is_finer else tags) if tag]


def prefixed(tag: str) -> str:
    """Baidu's LAC writes B-PER as PER-B."""
    return tag if TAG.fullmatch(tag) else re.sub(r"^(\w+)-([BIMES])$", r"\2-\1", tag)


def is_remark(number: int, line: str) -> bool:
    """A header, a comment, or CoNLL's mark between documents."""
    cells = line.split()
    if not cells:
        return False
    is_header = number == 1 and len(cells) > 1 and (is_obvious(cells[-1]) or cells[-1].lower() in ("tag", "ner"))
    return line.startswith("-DOCSTART-") or ((is_header or line.startswith("# ")) and not is_tag(cells[-1]))


def _are_sentences_of_tokens(lines: list[str]) -> bool:
    """Whatever their tags, or with none: short tokens, in several groups within which the tags vary."""
    groups = [
        [line.split() for line in own] for is_filled, own in groupby(lines, lambda x: bool(x.strip())) if is_filled
    ]
    rows = [row for group in groups for row in group]
    if len(groups) < 2 or len(rows) < 3 * len(groups):
        return False
    if all(len(row) == 1 for row in rows):
        return sum(len(row[0]) == 1 for row in rows) > 0.9 * len(rows)
    are_short = sum(len(row[0]) + len(row) for row in rows) < 5 * len(rows) and all(len(row) > 1 for row in rows[1:-1])
    return are_short and sum(len({row[-1] for row in group}) > 1 for group in groups) > len(groups) / 2


def _are_tagged_tokens(lines: list[str]) -> bool:
    """A table of whole texts with the classes B and S is no tagging."""
    lines = [line for number, line in enumerate(lines, 1) if not is_remark(number, line)]
    tokens = [match[1] for line in lines if (match := TOKEN_AND_TAG.fullmatch(line)) and is_tag(match[2])]
    return len(tokens) > 0.8 * len(lines) and sum(map(len, tokens)) < 6 * len(tokens)
