"""What a plug-in may depend on without opening a file: environment variables, globals, and whether a file exists.

Python reports no event for these, so they are found in the code's constants.
"""

import ast
import inspect
import math
import os
import re
import sys
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from enum import EnumType
from functools import reduce
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from clue_ft.plugins.fingerprint import object_fingerprint, with_inner_blocks
from clue_ft.plugins.source_code import Source
from clue_ft.utils.files import digest

_VARIABLE = re.compile(r"[A-Za-z]\w*")
# Those that say where a job runs, and secrets, of which not even a hash belongs in a run's folder.
_NO_SETTING = re.compile(
    r"""
      (LOCAL_|GROUP_|NODE_)?(RANK|WORLD_SIZE) | HOME | USER | HOSTNAME | TMPDIR | OMP_NUM_THREADS
    | (SLURMD?|PBS|LSB|SUBMITIT|TORCHELASTIC|CUDA|NCCL|GLOO|MASTER)_(?!ARRAY).*
    | (?i: .*(TOKEN|KEY)(_ID|_?\d+)? | .*(SECRET|PASSWORD).* )
    """,
    re.VERBOSE,
)
_MUTATORS = re.compile(r"append|extend|insert|add|update|setdefault|pop|popitem|remove|discard|clear|sort|reverse")
FILE_NAME = re.compile(r"[\w./-]*\w\.[a-z]\w{1,10}")


class Ambient(NamedTuple):
    variables: tuple[str, ...] = ()
    checks_for_files: bool = False
    optional_files: tuple[str, ...] = ()
    constants: tuple[tuple[str, str, Any], ...] = ()  # a module, a dotted name in it, and its value in the source

    def settings(self) -> dict[str, str]:
        """A hash of each variable that is set, and of each constant that a program has changed."""
        found = {f"${name}": digest(value) for name, value in os.environ.items() if name in self.variables}
        return found | {
            f"{module}.{name}": object_fingerprint(value) for module, name, value in self.changed_constants()
        }

    def changed_constants(self) -> Iterator[tuple[str, str, Any]]:
        """With the value that each has now."""
        for module, name, written in self.constants:
            owner, attribute = owner_of(sys.modules.get(module), name)
            value = getattr(owner, attribute, written)
            is_field = isinstance(owner, EnumType) or inspect.isdatadescriptor(value)  # which its class has replaced
            if not is_field and object_fingerprint(value) != object_fingerprint(written):
                yield module, name, value


def owner_of(module: ModuleType | None, name: str) -> tuple[Any, str]:
    """The module or class that holds `GAMMA` or `Focal.gamma`, and the name of that attribute."""
    *classes, attribute = name.split(".")
    return reduce(lambda outer, inner: getattr(outer, inner, None), classes, module), attribute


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
    return ambient_of_code(blocks)._replace(constants=tuple(_constants(sources)))


def _constants(sources: Mapping[str, Source]) -> Iterator[tuple[str, str, Any]]:
    """The globals and class attributes that the source sets once, to plain data, and that the code never changes."""
    trees = {module: ast.parse(source.code) for module, source in sources.items()}
    known: dict[str, Any] = {}  # of all the modules, since each may import from those before it
    changed = [change for tree in trees.values() for change in _changed_in_place(tree)]
    global_state = {name for owner, name in changed if not owner or owner in sources}
    class_state = {name for owner, name in changed if owner}
    for module, tree in trees.items():
        stores = Counter(n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
        for statement in tree.body:
            for name, value in _assigned(statement, known):
                if stores[name] == 1 and name not in global_state:
                    known[name] = value
                    yield module, name, value
            match statement:
                case ast.ClassDef():
                    for name, value in _class_constants(statement, known, class_state).items():
                        yield module, name, value
                case ast.ImportFrom(_, aliases):
                    for alias in aliases:
                        name = alias.asname or alias.name
                        if alias.name in known and not stores[name]:
                            yield module, name, known[alias.name]


def _class_constants(cls: ast.ClassDef, known: dict[str, Any], state: Container[str]) -> dict[str, Any]:
    """By their dotted names, with those of the classes inside it."""
    found: dict[str, Any] = {}
    for statement in cls.body:
        found |= {name: value for name, value in _assigned(statement, known | found) if name not in state}
        if isinstance(statement, ast.ClassDef):
            found |= _class_constants(statement, known, state)
    return {f"{cls.name}.{name}": value for name, value in found.items()}


def _assigned(statement: ast.stmt, known: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The name and the value, if the statement is `NAME = plain data`."""
    match statement:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
            with suppress(Exception):  # it needs more than arithmetic and other constants
                yield name, _evaluated(value, known)


def _evaluated(expression: ast.expr, known: dict[str, Any]) -> Any:
    """Raises unless the value could be written as a literal."""
    names = {"__builtins__": {"dict": dict}, "math": math, **known}
    return ast.literal_eval(repr(eval(ast.unparse(expression), names)))


def _changed_in_place(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """The owner, if any, and the NAME in `NAME[key] = 1`, `self.NAME.append(1)` or `owner.NAME = 1`."""
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Name("self")):  # assigning to it leaves the class alone
                continue
            case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store()):
                changed = ast.unparse(node)
            case ast.Call(ast.Attribute(owner, method)) if _MUTATORS.fullmatch(method):
                changed = ast.unparse(owner)
            case _:
                continue
        path, _, name = changed.partition("[")[0].rpartition(".")
        yield path, name
