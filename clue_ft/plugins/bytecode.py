"""What a block of code does with each dotted name in it. A script or a notebook may have no source, only bytecode."""

import dis
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from types import CodeType
from typing import Any, NamedTuple

from clue_ft.utils.values import group_by

_VARIABLE = re.compile(r"LOAD_(NAME|GLOBAL|DEREF|FAST\w*)|STORE_FAST_LOAD_FAST")
_ATTRIBUTE = {"LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR"}
_BOOKKEEPING = {"EXTENDED_ARG", "COPY", "PUSH_NULL", "PRECALL", "KW_NAMES"}

Path = tuple[str, ...]  # ("a", "b") for `a.b`
Argument = Path | str | None  # a dotted name, a literal text, or anything else


class Use(NamedTuple):
    path: Path
    operations: set[str]  # STORE_SUBSCR in `a.b[0] = 1`; `add` and CALL in `a.b[0].add(1)`
    arguments: list[Argument]  # if it is called
    taken_by: Path  # the function in `f(a.b[0])` and in `a.b.f()`, or an instruction such as ("BUILD_LIST",)


def uses_in(code: CodeType) -> Iterator[Use]:
    steps = [step for step in _instructions(code) if step.opname not in _BOOKKEEPING]
    # An operation starts at the same place in the source as its subject, and runs after it.
    by_start = group_by(range(len(steps)), lambda index: _start(steps[index]))
    for first in range(len(steps)):
        if path := _path_at(steps, first):
            end = first + len(path)
            applied = by_start[_start(steps[end - 1])]
            operations = {steps[index].opname for index in applied}
            operations |= {steps[index].argval for index in applied if steps[index].opname in _ATTRIBUTE}
            call = next((index for index in applied if index >= end and steps[index].opname.startswith("CALL")), end)
            between = [steps[index] for index in range(end, call) if index not in applied]
            yield Use(path, operations, list(_arguments(between)), _taker(steps, first, end, by_start))


def with_inner_blocks(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_inner_blocks(constant)


def texts_in(code: CodeType) -> Iterator[str]:
    """The names in `from a import b` are texts too, and are left out."""
    for step, following in pairwise(dis.get_instructions(code)):
        if step.opname == "LOAD_CONST" and following.opname != "IMPORT_NAME":
            yield from (part for part in _parts(step.argval) if isinstance(part, str))


def globals_assigned(code: CodeType) -> list[str]:
    return [step.argval for step in dis.get_instructions(code) if step.opname == "STORE_GLOBAL"]


def globals_returned(code: CodeType) -> list[str]:
    """The NAME in `return NAME`."""
    steps = pairwise(dis.get_instructions(code))
    return [step.argval for step, after in steps if (step.opname, after.opname) == ("LOAD_GLOBAL", "RETURN_VALUE")]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """One for each variable. Python 3.13 joins two on one line, and keeps the place of the first alone."""
    steps = list(dis.get_instructions(code))
    # `a[0] = b` begins with b and a, so its store is all that has the place of a.
    alone = [same[0] for same in group_by(steps, _start).values() if same[0].opname == "STORE_SUBSCR"]
    lost = {step.positions.lineno: step.positions for step in alone if step.positions}
    for step in steps:
        if not (_VARIABLE.fullmatch(step.opname) and isinstance(step.argval, tuple) and step.positions):
            yield step
            continue
        first, second = step.argval
        yield step._replace(opname=step.opname.partition("_LOAD")[0], argval=first)
        place = lost.get(step.positions.lineno, dis.Positions(col_offset=step.offset))
        yield step._replace(opname="LOAD_FAST", argval=second, positions=place)


def _path_at(steps: list[dis.Instruction], first: int) -> Path:
    if not _VARIABLE.fullmatch(steps[first].opname):
        return ()
    end = first + 1
    while end < len(steps) and steps[end].opname in _ATTRIBUTE:
        end += 1
    return (steps[first].argval, *(step.argval for step in steps[first + 1 : end]))


def _taker(steps: list[dis.Instruction], first: int, end: int, by_start: Mapping[Any, list[int]]) -> Path:
    """What gets the value of the dotted name from `first` to `end`, or a part of it. Empty if nothing keeps it."""
    if steps[end - 1].opname == "STORE_ATTR":
        return ()
    for index in range(end, len(steps)):
        step = steps[index]
        if step.opname in ("BINARY_SUBSCR", "BINARY_SLICE", "LOAD_ATTR", "LOAD_METHOD"):
            continue
        if step.opname.startswith("CALL") and _spans(step, steps[first]):
            callee = (steps[index] for index in by_start[_start(step)])
            return tuple(
                each.argval for each in callee if _VARIABLE.fullmatch(each.opname) or each.opname in _ATTRIBUTE
            )
        if _spans(step, steps[first]) or step.opname.startswith(("STORE", "RETURN", "POP_TOP")):
            return (step.opname,)
    return ()


def _arguments(steps: list[dis.Instruction]) -> Iterator[Argument]:
    first = 0
    while first < len(steps):
        path = _path_at(steps, first)
        inside = first + max(len(path) - 1, 0)
        end = 1 + max([inside, *(i for i in range(inside, len(steps)) if _spans(steps[i], steps[inside]))])
        if end - first == len(path):
            yield path
        elif end - first == 1 and steps[first].opname == "LOAD_CONST" and isinstance(steps[first].argval, str):
            yield steps[first].argval
        else:
            yield None
        first = end


def _spans(outer: dis.Instruction, inner: dis.Instruction) -> bool:
    """Whether the source of one holds the start of the other."""
    if not outer.positions or not inner.positions or None in (*outer.positions, *inner.positions):
        return False
    line, last_line, column, last_column = outer.positions
    return (line, column) <= (inner.positions.lineno, inner.positions.col_offset) < (last_line, last_column)


def _start(step: dis.Instruction) -> tuple[int | None, int | None] | None:
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _parts(value: Any) -> list[Any]:
    """Of a tuple, and of the tuples in it."""
    return [part for item in value for part in _parts(item)] if isinstance(value, tuple) else [value]
