"""The reader of each layout that a task's YAML may name, for files that are written as the official ones are."""

from collections.abc import Callable, Iterator
from typing import Any

from clue_ft.data.examples import Example
from clue_ft.data.readers import clue, squad, tagged
from clue_ft.data.readers.context import Readable

Reader = Callable[[Readable, Any], Iterator[Example]]  # it takes a file and the context of its split

READERS: dict[str, Reader] = {
    "texts": clue.read_texts,
    "keywords": clue.read_keywords,
    "coreference": clue.read_coreference,
    "squad": lambda file, reader: squad.squad_questions(reader.records(file), reader),
    "choices": lambda file, reader: clue.c3_questions(reader.records(file), reader),
    "blanks": clue.read_blanks,
    "one_blank": clue.read_one_blank,
    "tagged": tagged.read_tagged,
}
