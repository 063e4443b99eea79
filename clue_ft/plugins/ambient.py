"""What a plug-in may depend on without opening a file: environment variables, globals, and files that are absent.

Python reports no event for these, so they are found in the code's constants.
"""

import ast
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from types import CodeType
from typing import Any, NamedTuple

from clue_ft.plugins.fingerprint import with_inner_blocks
from clue_ft.plugins.source_code import Source
from clue_ft.utils.files import digest

_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]+")
# Those that say where a job runs, and secrets, of which not even a hash belongs in a run's folder.
_NO_SETTING = re.compile(r"(LOCAL_)?(RANK|WORLD_SIZE)|(SLURM|CUDA|MASTER)_.*|HOME|USER|.*(TOKEN|KEY|SECRET|PASSWORD).*")
FILE_NAME = re.compile(r"[\w./-]*\w\.[a-z]\w{1,10}")


class Ambient(NamedTuple):
    variables: tuple[str, ...] = ()
    checks_for_files: bool = False
    optional_files: tuple[str, ...] = ()
    constants: tuple[tuple[str, str, Any], ...] = ()  # a module, a name in it, and the value that its source gives

    def settings(self) -> dict[str, str]:
        """A hash of each variable that is set, and of each constant that a program has changed."""
        found = {f"${name}": digest(os.environ[name]) for name in self.variables if name in os.environ}
        for module, name, written in self.constants:
            if repr(value := getattr(sys.modules.get(module), name, written)) != repr(written):
                found[f"{module}.{name}"] = digest(repr(value))
        return found


def ambient_of_code(blocks: Iterable[CodeType]) -> Ambient:
    blocks = [inner for block in blocks for inner in with_inner_blocks(block)]
    names = {name for block in blocks for name in block.co_names}
    texts = sorted({constant for block in blocks for constant in block.co_consts if isinstance(constant, str)})
    variables = [text for text in texts if _VARIABLE.fullmatch(text) and not _NO_SETTING.fullmatch(text)]
    checks_for_files = bool(names & {"exists", "isfile", "is_file"})
    return Ambient(
        variables=tuple(variables) if names & {"environ", "getenv"} else (),
        checks_for_files=checks_for_files,
        optional_files=tuple(filter(FILE_NAME.fullmatch, texts)) if checks_for_files else (),
    )


def ambient_of_sources(sources: Mapping[str, Source]) -> Ambient:
    blocks = [compile(source.code, source.file, "exec") for source in sources.values()]
    constants = [(module, *pair) for module, source in sources.items() for pair in _constants(source.code)]
    return ambient_of_code(blocks)._replace(constants=tuple(constants))


def _constants(code: str) -> Iterator[tuple[str, Any]]:
    """The globals that the module sets once, to a literal that cannot change in place."""
    tree = ast.parse(code)
    stores = Counter(n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                with suppress(ValueError, TypeError):
                    if stores[name] == 1 and isinstance(literal := ast.literal_eval(value), int | float | str | None):
                        yield name, literal
