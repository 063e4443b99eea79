"""What the user's running script or notebook assigns to in other modules, read from its bytecode."""

import dis
import inspect
import re
import sys
import traceback
from collections import ChainMap
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any

from clue_ft.plugins.locations import is_library
from clue_ft.utils.values import group_by

MUTATORS = re.compile(r"append|extend|insert|add|update|setdefault|pop|popitem|remove|discard|clear|sort|reverse")
ARRAY_MUTATORS = re.compile(rf"{MUTATORS.pattern}|fill|load_state_dict|[a-z]\w*_")
_SETTERS = {"setattr", "patch"}  # which take the attribute's name as a text
_VARIABLE = re.compile(r"LOAD_(NAME|GLOBAL|DEREF|FAST\w*)|STORE_FAST_LOAD_FAST")
_ATTRIBUTE = {"LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR"}
_STORES = {"STORE_ATTR", "STORE_SUBSCR", "DELETE_SUBSCR"}


class Assignments:
    """Those in the user's code that is running now, and in the user's functions that this calls by name.

    An assignment counts whether or not it has run yet. `ignored` has the modules and names of functions to leave out.
    """

    def __init__(self, ignored: Container[tuple[str, str]]) -> None:
        self._ignored = ignored
        self._replaced: list[tuple[Any, str]] = []  # a module or a class, and its attribute
        self._changed: list[Any] = []  # in place
        self._texts: set[str] = set()
        self._called: set[FunctionType] = set()
        for code, namespace in _running_code():
            self._read(code, namespace)

    def include(self, owner: Any, name: str) -> bool:
        value = vars(owner)[name]
        is_replaced = any(other is owner and attribute == name for other, attribute in self._replaced)
        return is_replaced or name in self._texts or any(other is value for other in self._changed)

    def _read(self, code: CodeType, namespace: Mapping[str, Any]) -> None:
        if _SETTERS & set(code.co_names):
            self._texts |= {text.rpartition(".")[2] for text in _texts_in(code)}
        for (variable, *attributes), operations in _dotted_names(code):
            # A function that is not running has no locals, but the modules that it imports are in sys.modules.
            owner, value = None, namespace.get(variable, sys.modules.get(variable))
            while attributes and isinstance(value, ModuleType | type):
                owner, name = value, attributes.pop(0)
                value = inspect.getattr_static(owner, name, None)  # or a lazy module would import to answer
            if owner is not None and not attributes and "STORE_ATTR" in operations:
                self._replaced.append((owner, name))
            elif isinstance(value, FunctionType | classmethod | staticmethod):
                if any(operation.startswith("CALL") for operation in operations):
                    self._follow(getattr(value, "__func__", value), owner)
            elif value is not None and (operations & _STORES or any(map(ARRAY_MUTATORS.fullmatch, operations))):
                self._changed.append(value)

    def _follow(self, function: Any, owner: Any) -> None:
        function = inspect.unwrap(function)
        if not isinstance(function, FunctionType) or function in self._called:
            return
        self._called.add(function)
        code = function.__code__
        if is_library(code.co_filename) or (function.__module__, function.__name__) in self._ignored:
            return
        stores = [step for step in dis.get_instructions(code) if step.opname == "STORE_GLOBAL"]
        self._replaced += [(sys.modules.get(function.__module__), step.argval) for step in stores]
        self._read(code, ChainMap({"cls": owner}, function.__globals__))


def _running_code() -> Iterator[tuple[CodeType, Mapping[str, Any]]]:
    for innermost in sys._current_frames().values():
        for frame, _ in traceback.walk_stack(innermost):
            if not is_library(frame.f_code.co_filename):
                yield frame.f_code, {**frame.f_globals, **frame.f_locals}
    main = vars(sys.modules["__main__"])
    for cell in main.get("_ih", ()):  # a notebook's history
        with suppress(SyntaxError):
            yield compile(cell, "<cell>", "exec"), main


def _dotted_names(code: CodeType) -> Iterator[tuple[list[str], set[str]]]:
    """Each `a.b`, with what is done to it: STORE_SUBSCR in `a.b[0] = 1`, `add` and CALL in `a.b[0].add(1)`."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in ("EXTENDED_ARG", "COPY")]
    by_start = group_by(steps, _start)
    path: list[str] = []
    for index, step in enumerate(steps):
        if path and step.opname in _ATTRIBUTE:
            path.append(step.argval)
            continue
        if path:
            applied = by_start[_start(steps[index - 1])]  # an expression starts where its subject does
            methods = {other.argval for other in applied if other.opname in _ATTRIBUTE}
            yield path, methods | {other.opname for other in applied}
        is_variable = _VARIABLE.fullmatch(step.opname)
        path = [_parts(step.argval)[-1]] if is_variable else []  # Python 3.13 loads two at once


def _start(step: dis.Instruction) -> tuple[int | None, int | None] | None:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _texts_in(code: CodeType) -> Iterator[str]:
    """Anywhere, since a loop may pass them on. The names in `from a import b` are texts too, and are left out."""
    for step, following in pairwise(dis.get_instructions(code)):
        if step.opname == "LOAD_CONST" and following.opname != "IMPORT_NAME":
            yield from (part for part in _parts(step.argval) if isinstance(part, str))


def _parts(value: Any) -> list[Any]:
    """Of a tuple, and of the tuples in it."""
    return [part for item in value for part in _parts(item)] if isinstance(value, tuple) else [value]
