"""Arguments that several commands share."""

import argparse
from pathlib import Path

from clue_ft.config import catalog


def path(text: str) -> Path:
    return Path(text).expanduser()


def add_board(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--board", default="clue1.1", help=f"{', '.join(catalog.options('board'))} (%(default)s)")


def add_config_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config-dir", type=path, metavar="DIR", help="your own task/, model/ or experiment/ files")


def add_runs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=path, help="run folders, or folders above them")


def add_encoding(parser: argparse.ArgumentParser, of: str) -> None:
    parser.add_argument("--encoding", metavar="NAME", help=f"of {of}, such as gbk or big5hkscs (detected)")


def add_data_dir(parser: argparse.ArgumentParser, default: str = "$CLUE_DATA_DIR, else the user's cache") -> None:
    parser.add_argument("--data-dir", metavar="DIR", help=f"holds official zips or unpacked folders ({default})")
