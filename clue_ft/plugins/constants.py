"""What a plug-in's modules set once and never change, and whether the running program has changed it after all."""

import ast
import inspect
import math
import re
import sys
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from enum import EnumType
from functools import reduce
from types import ModuleType
from typing import Any, NamedTuple

from clue_ft.plugins.caller import ARRAY_MUTATORS, MUTATORS, Assignments
from clue_ft.plugins.environment import globals_of_the_job
from clue_ft.plugins.fingerprint import object_fingerprint
from clue_ft.plugins.source_code import Source

_UNKNOWN = object()  # what the source gives a name that it draws, loads or changes
_RECEIVED: set[tuple[str, str]] = set()  # by a worker, in which the user's script is not running
_LIBRARIES = ("math", "numpy", "torch")
# The calls that give the same value each time and do nothing else, so that making them again is safe.
_PURE = re.compile(
    r"dict|(as_)?tensor|(Float|Long)Tensor|(as)?array|ones|zeros|full|eye|arange|linspace|\w+Loss"
    r"|float|long|sum|mean|log|exp|sqrt"
)


class Definition(NamedTuple):
    """Stands for the function or class that a `def` or a `class` statement makes."""

    module: str
    qualname: str

    def has_made(self, value: Any) -> bool:
        code = getattr(value, "__code__", None)  # which keeps a wrapper's own name, where `functools.wraps` hides it
        qualname = code.co_qualname if code else getattr(value, "__qualname__", None)
        return self == (getattr(value, "__module__", None), qualname)


class Constant(NamedTuple):
    module: str
    name: str  # such as `GAMMA` or `Focal.gamma`
    written: Any  # its value in the source

    @property
    def value(self) -> Any:
        owner, attribute = owner_of(sys.modules.get(self.module), self.name)
        value = getattr(owner, attribute, self.written)
        is_field = isinstance(owner, EnumType) or inspect.isdatadescriptor(value)  # which its class has replaced
        return self.written if is_field else value

    @property
    def is_changed(self) -> bool:
        if (value := self.value) is self.written:
            return False
        if isinstance(self.written, Definition):
            return not self.written.has_made(value)
        return self.written is _UNKNOWN or object_fingerprint(value) != object_fingerprint(self.written)


def owner_of(module: ModuleType | None, name: str) -> tuple[Any, str]:
    """The module or class that holds `GAMMA` or `Focal.gamma`, and the name of that attribute."""
    *classes, attribute = name.split(".")
    return reduce(lambda outer, inner: getattr(outer, inner, None), classes, module), attribute


def receive(module: str, name: str, value: Any) -> None:
    """In a worker, change a constant as the parent's program did."""
    setattr(*owner_of(sys.modules[module], name), value)
    _RECEIVED.add((module, name))


def constants_of(sources: Mapping[str, Source], target: str | None = None) -> list[Constant]:
    """The globals and class attributes that are settings, and not the plug-in's own state.

    A value that can be worked out from the source shows any change. Another is one if the user's script assigns to it.
    `target` is the plug-in's import path, unless it is an object.
    """
    if not sources:  # an installed plug-in, for which the script need not be read
        return []
    constants = {(each.module, each.name): each for each in _worked_out(sources)}
    # To try out the plug-in's own functions is not to set anything, though they may change its state.
    own = _names_used(sources) | set(target.split(".")) if target else ()
    assignments = Assignments(sources, own)
    for module in filter(sys.modules.__contains__, sources):
        of_the_job = globals_of_the_job(sources[module].code)  # which each worker must make for itself
        for name in _attributes_of(sys.modules[module], module):
            attribute = owner_of(sys.modules[module], name)
            is_assigned = (module, name) in _RECEIVED or assignments.include(*attribute)
            if is_assigned or (name not in of_the_job and assignments.may_include(*attribute)):
                constants.setdefault((module, name), Constant(module, name, _UNKNOWN))
    return list(constants.values())


def _names_used(sources: Mapping[str, Source]) -> set[str]:
    return {name for source in sources.values() for name in re.findall(r"(?<!def )\b\w+", source.code)}


def _attributes_of(owner: ModuleType | type, module: str, prefix: str = "") -> Iterator[str]:
    """With those of the classes that it defines."""
    for name, value in list(vars(owner).items()):
        if not isinstance(value, ModuleType):
            yield prefix + name
        if isinstance(value, type) and (value.__module__, value.__qualname__) == (module, prefix + name):
            yield from _attributes_of(value, module, f"{prefix}{name}.")


def _worked_out(sources: Mapping[str, Source]) -> Iterator[Constant]:
    """Those that the source sets once, and that its code never changes."""
    trees = {module: ast.parse(source.code) for module, source in sources.items()}
    # An array also changes through its parts, as in `MEAN.data.mul_(0.9)`, which says nothing of a number of that name.
    changes = _changed_in_place(trees.values(), ARRAY_MUTATORS)
    array_state = {word for owner, name in changes for word in (*owner.split("."), name)}
    for constant in _set_once(trees):
        if not (hasattr(constant.written, "shape") and constant.name.rpartition(".")[2] in array_state):
            yield constant


def _set_once(trees: Mapping[str, ast.Module]) -> Iterator[Constant]:
    known: dict[str, Any] = {}  # of all the modules, since each may import from those before it
    changed = list(_changed_in_place(trees.values(), MUTATORS))
    global_state = {name for owner, name in changed if not owner or owner in trees}
    class_state = {name for owner, name in changed if owner}
    for module, tree in trees.items():
        stores = Counter(n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
        for statement in tree.body:
            known |= _libraries_imported(statement)
            for name, value in _assigned(statement, known):
                if stores[name] == 1 and name not in global_state:
                    known[name] = value
                    yield Constant(module, name, value)
            match statement:
                case ast.FunctionDef(name, decorator_list=[]) | ast.ClassDef(name) if not stores[name]:
                    known[name] = Definition(module, name)
                    yield Constant(module, name, known[name])
                case ast.ImportFrom(origin, aliases, level) if level or origin in trees:
                    for alias in aliases:
                        name = alias.asname or alias.name
                        if alias.name in known and not stores[name]:
                            yield Constant(module, name, known[alias.name])
            if isinstance(statement, ast.ClassDef):
                yield from _class_constants(module, statement.name, statement, known, class_state)


def _class_constants(
    module: str, path: str, cls: ast.ClassDef, known: dict[str, Any], state: Container[str]
) -> Iterator[Constant]:
    """With those of the classes inside it. `path` is its own dotted name."""
    found: dict[str, Any] = {}
    for statement in cls.body:
        found |= dict(_assigned(statement, known | found))
        match statement:
            case ast.FunctionDef(name, decorator_list=[]):
                found[name] = Definition(module, f"{path}.{name}")
            case ast.ClassDef(name):
                yield from _class_constants(module, f"{path}.{name}", statement, known, state)
    yield from (Constant(module, f"{path}.{name}", value) for name, value in found.items() if name not in state)


def _libraries_imported(statement: ast.stmt) -> dict[str, Any]:
    """The names that it takes from math, numpy or torch. Nothing is imported that the program does not have yet."""
    match statement:
        case ast.Import(aliases):
            imports: dict[str, ast.stmt] = {alias.name: ast.Import([alias]) for alias in aliases}
        case ast.ImportFrom(str(module), level=0):
            imports = {module: statement}
        case _:
            return {}
    names: dict[str, Any] = {}
    for module, single in imports.items():
        if module.partition(".")[0] in _LIBRARIES and module in sys.modules:
            with suppress(ImportError):  # which the plug-in's own import reports
                exec(ast.unparse(single), {}, names)
    return names


def _assigned(statement: ast.stmt, known: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The name and the value, if the statement is `NAME = value` and that can be worked out again."""
    match statement:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
            with suppress(Exception):  # it needs more than arithmetic and other constants
                yield name, _evaluated(value, known)


def _evaluated(expression: ast.expr, known: dict[str, Any]) -> Any:
    """Raises unless all its calls are pure, or it is plain data made of plain data."""
    if isinstance(expression, ast.Name):
        return known[expression.id]
    nodes = list(ast.walk(expression))
    used = {node.id: known[node.id] for node in nodes if isinstance(node, ast.Name) and node.id in known}
    calls = [ast.unparse(node.func).rpartition(".")[2] for node in nodes if isinstance(node, ast.Call)]
    holds_code = any(isinstance(node, ast.Lambda | ast.GeneratorExp) for node in nodes)
    holds_code |= any(isinstance(value, Definition) for value in used.values())
    if all(map(_PURE.fullmatch, calls)) and not holds_code:
        return _computed(expression, used)
    plain = {name: _plain(value) for name, value in used.items() if value is not math}
    return _plain(_computed(expression, plain))


def _computed(expression: ast.expr, names: dict[str, Any]) -> Any:
    return eval(ast.unparse(expression), {"__builtins__": {"dict": dict}, "math": math, **names})


def _plain(value: Any) -> Any:
    """A copy. Raises unless the value could be written as a literal."""
    return ast.literal_eval(repr(value))


def _changed_in_place(trees: Iterable[ast.Module], mutators: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    """The owner, if any, and the NAME in `NAME[key] = 1`, `self.NAME.append(1)` or `owner.NAME = 1`."""
    for node in (node for tree in trees for node in ast.walk(tree)):
        match node:
            case ast.Attribute(ast.Name("self")):  # assigning to it leaves the class alone
                continue
            case ast.Subscript(ctx=ast.Store() | ast.Del()) | ast.Attribute(ctx=ast.Store()):
                changed = ast.unparse(node)
            case ast.Call(ast.Attribute(owner, method)) if mutators.fullmatch(method):
                changed = ast.unparse(owner)
            case _:
                continue
        path, _, name = changed.partition("[")[0].rpartition(".")
        yield path, name
