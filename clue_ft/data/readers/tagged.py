"""Reading texts with labelled pieces: CoNLL-U, a token and its tag a line, and records such as CLUENER's."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from clue_ft.config.schema import TaskConfig
from clue_ft.data.examples import WORD, Example, Mention, Mentions, Span, TaggedExample
from clue_ft.data.io.columns import is_obvious
from clue_ft.data.io.records import Document, Node
from clue_ft.data.io.tables import Sheet
from clue_ft.data.io.text import read_text
from clue_ft.data.readers.context import Readable, ReaderContext

_TAG = re.compile(r"O|([BIMESLU])[-_](\S+)|([BIMES])")
_TOKEN_AND_TAG = re.compile(r"(\S+|\s)(?:[ \t]+\S+)*?[ \t]+(\S+)\s*")
_CONLLU_COLUMNS = {"upos": 3, "xpos": 4}
_CONLLU_WIDTH = 10
_LINE_ENDINGS = (".bio", ".bmes", ".bioes", ".iob", ".conll", ".char")
_LINES_SEEN = 200

Line = tuple[int, str]


def read_tagged(file: Readable, reader: ReaderContext) -> Iterator[Example]:
    layout = line_layout(file, reader.encoding)
    if layout is None:
        yield from _read_records(reader.records(file), reader)
        return
    assert not isinstance(file, Document)
    sheet = Sheet(str(file), "")
    for is_blank, lines in groupby(
        enumerate(_lines(read_text(file, reader.encoding)), 1), lambda line: not line[1].strip()
    ):
        sentence = [] if is_blank else list(lines)
        if layout == "bio":
            sentence = _without_numbers([line for line in sentence if not _is_remark(*line)])
        if sentence:
            yield from (_read_conllu if layout == "conllu" else _read_bio)(sentence, sheet, reader)


def line_layout(file: Readable, encoding: str | None) -> str | None:
    """conllu or bio for a file with a token a line, by its name or else by its first lines."""
    ending = "" if isinstance(file, Document) else file.suffix.lower()
    if isinstance(file, Document) or ending in (".json", ".jsonl", ".csv", ".xlsx", ".xlsm", ".parquet"):
        return None
    if ending == ".conllu":
        return "conllu"
    lines = [line for line in _lines(read_text(file, encoding)[:50_000])[:_LINES_SEEN] if line.strip()]
    if any(line.startswith("1\t") and line.count("\t") == _CONLLU_WIDTH - 1 for line in lines):
        return "conllu"
    if lines and _is_remark(1, lines[0]) and any(sum(map(_is_tag, line.split())) > 2 for line in lines):
        return None  # a header, and a text with all its tags in each row
    lines = [line for number, line in enumerate(lines, 1) if not _is_remark(number, line)]
    tagged = [(m[1], m[2]) for line in lines if (m := _TOKEN_AND_TAG.fullmatch(line)) and _TAG.fullmatch(m[2])]
    # A table of whole texts with the classes B and S is no tagging.
    is_bio = len(tagged) > 0.8 * len(lines) and sum(len(token) for token, _ in tagged) < 6 * len(tagged)
    return "bio" if is_bio or ending in _LINE_ENDINGS else None


def holds_tags(node: Node) -> bool:
    """Whether a record's answer is a tagging, and not a label."""
    if isinstance(node.value, dict):
        return not node.value or all(isinstance(value, dict) for value in node.value.values())
    tags = node.value.split() if isinstance(node.value, str) else node.value
    if not isinstance(tags, list) or (isinstance(node.value, str) and len(tags) < 2):
        return False
    return all(isinstance(tag, list | dict) or _TAG.fullmatch(str(tag)) for tag in tags)


def _lines(text: str) -> list[str]:
    return re.split(r"\r\n|\n|\r", text)


def _is_tag(text: str) -> bool:
    return bool(_TAG.fullmatch(text))


def _is_remark(number: int, line: str) -> bool:
    """A header, a comment, or CoNLL's mark between documents."""
    cells = line.split()
    is_header = number == 1 and len(cells) > 1 and (is_obvious(cells[-1]) or cells[-1].lower() in ("tag", "ner"))
    return line.startswith("-DOCSTART-") or ((is_header or line.startswith("# ")) and not _is_tag(cells[-1]))


def _without_numbers(lines: list[Line]) -> list[Line]:
    """Drops a first column that counts the sentence's tokens."""
    cells = [line.split() for _, line in lines]
    counted = [[str(first + at) for at in range(len(cells))] for first in (0, 1)]
    if all(len(own) > 2 for own in cells) and [own[0] for own in cells] in counted:
        return [(number, line.split(maxsplit=1)[1]) for number, line in lines]
    return lines


def conllu_column(task: TaskConfig) -> str | None:
    """Which of upos, xpos and word the task asks for, if any."""
    asked = (name.lower() for name in task.fields.get("label", []))
    return next((name for name in asked if name in (*_CONLLU_COLUMNS, WORD)), None)


def _read_conllu(lines: list[Line], sheet: Sheet, reader: ReaderContext) -> Iterator[Example]:
    """The words' own spaces are kept where `# text` shows them. Without it the words are run together."""
    comments = {m[1]: m[2].strip() for _, line in lines if (m := re.fullmatch(r"#\s*(\w+)\s*= ?(.*)", line))}
    kind = conllu_column(reader.task) or "upos"
    words, labels = [], []
    for number, line in lines:
        cells, node = line.split("\t"), Node(line, sheet, number)
        if line.startswith("#") or re.fullmatch(r"\d+[-.]\d+", cells[0]):  # ranges and empty nodes hold no own text
            continue
        if len(cells) != _CONLLU_WIDTH or not cells[1].strip():
            raise node.error(f"a CoNLL-U line has {_CONLLU_WIDTH} cells between tabs, the second of them its word.")
        words.append(cells[1].strip())
        label = WORD if kind == WORD else cells[_CONLLU_COLUMNS[kind]]
        if reader.labelled and label == "_":
            raise node.error(f"the word has no {kind} tag. To learn words alone, set data.columns.label={WORD}.")
        labels.append(reader.known_label(label, Node(label, sheet, number)) if reader.labelled else label)
    if not words:
        return
    text = comments.get("text", "")
    if "".join(text.split()) != "".join("".join(words).split()) or any(word not in text for word in words):
        text = "".join(words)
    mentions = tuple(Mention(*at, label, w) for at, label, w in zip(_places(words, text), labels, words, strict=True))
    key = reader.next_id(Node({"id": comments.get("sent_id")}, sheet, lines[0][0]))
    yield TaggedExample(key, text, mentions if reader.labelled else None)


def _read_bio(lines: list[Line], sheet: Sheet, reader: ReaderContext) -> Iterator[Example]:
    tokens, tags = [], []
    for number, line in lines:
        match = _TOKEN_AND_TAG.fullmatch(line)
        if match is None and line[0].isspace():  # the token is a space, and has run into the separator
            match = re.fullmatch(r"(\s)\s*(\S+)\s*", line)
        if match is None and reader.labelled:
            raise sheet.error(number, "the line should hold a token, then a space or a tab, then its tag.")
        tokens.append(match[1] if match else line.strip())
        tags.append(Node(match[2] if match else "O", sheet, number))
    text = _join(tokens)
    mentions = _from_tags(text, _places(tokens, text), tags, reader) if reader.labelled else None
    yield TaggedExample(reader.next_id(Node({}, sheet, lines[0][0])), text, mentions)


def _read_records(records: list[Node], reader: ReaderContext) -> Iterator[Example]:
    fields = reader.fields(records)
    token_names = fields.find("tokens")
    names = token_names or fields.texts(is_pair=False)[0]
    labels = fields.need("label") if reader.labelled else []
    for record in records:
        given = record.get(*names)
        tokens = given.texts() if given and isinstance(given.value, list) else None
        text = reader.text(record, names) if tokens is None else _join(tokens)
        mentions = _mentions(text, tokens, record.field(*labels), reader) if labels else None
        yield TaggedExample(reader.next_id(record), text, mentions)


def _mentions(text: str, tokens: Sequence[str] | None, node: Node, reader: ReaderContext) -> Mentions:
    if isinstance(node.value, dict):
        return _checked(text, nested_mentions(node), reader)
    items = node.items() if isinstance(node.value, list) else []
    if isinstance(node.value, list) and all(isinstance(item.value, list | dict) for item in items):
        return _checked(text, (_listed_mention(item, text) for item in items), reader)
    tags = items or [Node(tag, node.document, node.start, node.path) for tag in node.text().split()]
    # Tags go with the given tokens, or else with the characters, or with the words between spaces.
    candidates = [tokens] if tokens is not None else [text, "".join(text.split()), text.split()]
    fitting = next((own for own in candidates if len(own) == len(tags)), None)
    if fitting is None:
        unit = "characters" if tokens is None else "tokens"
        raise node.error(f"there are {len(tags)} tags for {len(candidates[0])} {unit}. Give each one tag.")
    return _from_tags(text, _places(fitting, text), tags, reader)


def nested_mentions(node: Node) -> Iterator[tuple[Mention, Node]]:
    """CLUENER's layout, {label: {text: [[start, end]]}}, in which the end is inclusive."""
    for label, own in node.fields().items():
        for text, places in own.fields().items():
            for place in places.items():
                bounds = [bound.integer() for bound in place.items()]
                if len(bounds) != 2:
                    raise place.error(f"a place should be [start, end], not {place.shown()}.")
                yield Mention(bounds[0], bounds[1] + 1, label, text), place


def _listed_mention(item: Node, text: str) -> tuple[Mention, Node]:
    """[start, end, label], or an object with those three. The end is exclusive."""
    if isinstance(item.value, dict):
        parts = [item.field(*names) for names in (("start", "start_offset"), ("end", "end_offset"), ("label", "type"))]
    elif len(parts := item.items()) != 3:
        raise item.error(f"a mention should be [start, end, label], not {item.shown()}.")
    start, end = parts[0].integer(), parts[1].integer()
    said = item.get("text", "entity", "word", "mention") if isinstance(item.value, dict) else None
    return Mention(start, end, parts[2].label(), said.text() if said else text[start:end]), item


def _checked(text: str, found: Iterable[tuple[Mention, Node]], reader: ReaderContext) -> Mentions:
    mentions = set()
    for mention, node in found:
        start, end = mention.start, mention.end
        if not 0 <= start < end <= len(text):
            raise node.error(f"{node.shown()} does not lie within the text's {len(text)} characters.")
        if text[start:end] != mention.text:
            raise node.error(f"the text has {text[start:end]!r} at {node.shown()}, and not {mention.text!r}.")
        mentions.add(mention._replace(label=reader.known_label(mention.label, node)))
    return tuple(sorted(mentions))


def _from_tags(text: str, places: Iterable[Span], tags: Sequence[Node], reader: ReaderContext) -> Mentions:
    """BIO, BIOES, BMES or BILOU. Tags without a label mark words."""
    found: list[tuple[int, int, str]] = []
    is_open = False
    for (start, end), node in zip(places, tags, strict=True):
        match = _TAG.fullmatch(node.label())
        if match is None:
            raise node.error(f"{node.shown()} is not a tag such as O, B-name or I-name.")
        role = match[1] or match[3]
        if role:
            label = reader.known_label(match[2] or WORD, node)
            if role in "IMEL" and is_open and found[-1][2] == label:
                start = found.pop()[0]
            elif role in "IMEL":
                reader.repairs["mentions that lacked their B tag"] += 1
            found.append((start, end, label))
        is_open = role in ("B", "I", "M")
    return tuple(Mention(start, end, label, text[start:end]) for start, end, label in found if text[start:end].strip())


def _join(tokens: Sequence[str]) -> str:
    """Chinese needs no spaces, and two Latin words do."""
    text = ""
    for before, token in zip(["", *tokens], tokens, strict=False):
        are_words = all(own.isascii() and own.isalnum() for own in (before, token)) and len(before + token) > 2
        text += " " * are_words + token
    return text


def _places(tokens: Iterable[str], text: str) -> Iterator[Span]:
    end = 0
    for token in tokens:
        start = text.index(token, end)
        end = start + len(token)
        yield start, end
