"""A reader for brat's standoff format: a folder in which NAME.ann lists the entities of NAME.txt.

clue-ft task=custom data.train_file=corpus task.reader._target_=examples.brat.read
"""

from collections.abc import Iterator
from pathlib import Path

from clue_ft import Mention, TaggedExample, UserError


def read(path: Path, encoding: str = "utf-8") -> Iterator[TaggedExample]:
    for file in sorted(path.glob("*.txt")) if path.is_dir() else [path]:
        text = file.read_bytes().decode(encoding)  # `read_text` would turn CR LF into LF, and shift the offsets
        notes = file.with_suffix(".ann")
        yield TaggedExample(file.stem, text, tuple(entities(notes, encoding)) if notes.exists() else None)


def entities(notes: Path, encoding: str) -> Iterator[Mention]:
    for line in notes.read_text(encoding).split("\n"):
        if line.startswith("T"):  # T1 <tab> LOC 0 2 <tab> 北京. The other lines are relations, events and notes.
            name, annotation, text = line.split("\t", 2)
            if ";" in annotation:
                raise UserError(f"{notes}: {name} is in several pieces, which a tagger cannot learn.")
            label, start, end = annotation.split()
            yield Mention(int(start), int(end), label, text)
