"""Show how a training file would be read, without loading a model.

clue-ft preview 评论.csv
clue-ft preview titles.txt data.columns.text=4 data.columns.label=3
"""

import argparse
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler

from clue_ft.cli.options import path
from clue_ft.data.preview import as_facts, as_page
from clue_ft.data.splits import dialect_of, read_split
from clue_ft.pipeline.configure import configure_data
from clue_ft.reports.formats import visible
from clue_ft.utils.garbage import pausing_gc


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=path)
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="as for training")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


@pausing_gc()
def main(arguments: argparse.Namespace) -> int:
    file = arguments.file.absolute()
    with _collecting_warnings() as collected:
        config = configure_data("task=custom", *arguments.overrides, settings=[{"data": {"train_file": str(file)}}])
        split = read_split(config.task, [file], labelled=True, dialect=dialect_of(config.data, "train"))
    warnings = list(dict.fromkeys(record.getMessage() for record in collected))
    if arguments.json:
        print(json.dumps(as_facts(config.task, split, warnings), ensure_ascii=False))
    else:
        for title, line in as_page(config.task, split, warnings):
            print(f"{title:<12}{visible(line.replace(str(file), str(arguments.file)))}")
    return 0


@contextmanager
def _collecting_warnings() -> Iterator[list[logging.LogRecord]]:
    logger, handler = logging.getLogger("clue_ft"), BufferingHandler(capacity=10**6)
    handler.setLevel(logging.WARNING)
    shown, logger.handlers = logger.handlers, [handler]
    try:
        yield handler.buffer
    finally:
        logger.handlers = shown
