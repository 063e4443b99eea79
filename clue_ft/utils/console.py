"""Messages go to stderr, above any progress bar. Results go to stdout."""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage(), file=sys.stderr)


def show_messages(quiet: bool = False) -> None:
    logger = logging.getLogger("clue_ft")
    logger.handlers, logger.propagate = [_Handler()], False
    logger.setLevel(logging.ERROR if quiet else logging.INFO)


def set_up_console(quiet: bool) -> None:
    show_messages(quiet)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected output is data, and must not depend on the locale. A terminal shows what it can.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")


@contextmanager
def quietly(level: int, *exempt: logging.Logger) -> Iterator[None]:
    """Hold back the messages below `level`. Downloads are still announced."""
    logger = logging.getLogger("clue_ft")
    heard = [logging.getLogger("clue_ft.data.sources"), *exempt]
    levels = {each: each.level for each in (logger, *heard)}
    for each in heard:
        each.setLevel(each.getEffectiveLevel())
    logger.setLevel(max(level, logger.level))
    try:
        yield
    finally:
        for each, former in levels.items():
            each.setLevel(former)
