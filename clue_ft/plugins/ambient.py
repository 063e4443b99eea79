"""What a plug-in may depend on without opening a file: variables, globals, the command line, and whether a file exists.

Python reports no event for these, so they are found in the code's constants.
"""

import ast
import os
import re
import sys
from collections.abc import Iterable, Mapping
from types import CodeType
from typing import NamedTuple

from clue_ft.plugins.bytecode import with_inner_blocks
from clue_ft.plugins.constants import Constant, constants_of
from clue_ft.plugins.environment import COMMAND_LINE, NO_SETTING, command_line_parsers
from clue_ft.plugins.source_code import Source
from clue_ft.utils.files import digest

_VARIABLE = re.compile(r"[A-Za-z]\w*")
FILE_NAME = re.compile(r"[\w./-]*\w\.[a-z]\w{1,10}")


class Ambient(NamedTuple):
    variables: tuple[str, ...] = ()
    checks_for_files: bool = False
    optional_files: tuple[str, ...] = ()
    constants: tuple[Constant, ...] = ()
    reads_command_line: bool = False  # as it trains

    def settings(self) -> dict[str, str]:
        """A hash of each variable that is set, and of each constant that a program has changed."""
        found = {f"${name}": digest(value) for name, value in os.environ.items() if name in self.variables}
        if self.reads_command_line:
            found["the command line"] = digest(sys.argv[1:])
        return found | {str(each.place): each.fingerprint for each in self.constants if each.is_changed}


def ambient_of_code(blocks: Iterable[CodeType]) -> Ambient:
    blocks = [inner for block in blocks for inner in with_inner_blocks(block)]
    names = {name for block in blocks for name in block.co_names}
    texts = sorted({constant for block in blocks for constant in block.co_consts if isinstance(constant, str)})
    variables = [text for text in texts if _VARIABLE.fullmatch(text) and not NO_SETTING.fullmatch(text)]
    checks_for_files = bool(names & {"exists", "isfile", "is_file"})
    return Ambient(
        variables=tuple(variables) if names & {"environ", "getenv"} else (),
        checks_for_files=checks_for_files,
        optional_files=tuple(filter(FILE_NAME.fullmatch, texts)) if checks_for_files else (),
        reads_command_line=bool(names & COMMAND_LINE),
    )


def ambient_of_sources(sources: Mapping[str, Source], target: str, is_unseen: bool) -> Ambient:
    blocks = [compile(source.code, source.file, "exec") for source in sources.values()]
    parsers = command_line_parsers(ast.parse(source.code) for source in sources.values())
    return ambient_of_code(blocks)._replace(
        constants=tuple(constants_of(sources, target, is_unseen)),
        reads_command_line=not parsers.isdisjoint(target.split(".")[1:]),
    )
