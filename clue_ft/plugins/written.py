"""What the source of a plug-in's modules says of their globals: which it sets once, to what, and which it changes."""

import ast
import math
import re
import sys
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from clue_ft.plugins.caller import ARRAY_MUTATORS, MUTATORS
from clue_ft.plugins.environment import globals_of_the_job, globals_of_the_moment, variables
from clue_ft.plugins.module_globals import Global

Trees = Mapping[str, ast.Module]  # by module, each after those that it imports
Written = tuple[Global, Any]  # with its value in the source

_LIBRARIES = ("math", "numpy", "torch")
# The calls that give the same value each time and do nothing else, so that making them again is safe.
_PURE = re.compile(
    r"dict|(as_)?tensor|(Float|Long)Tensor|(as)?array|ones|zeros|full|eye|arange|linspace|\w+Loss"
    r"|float|long|sum|mean|log|exp|sqrt"
)
_READS = re.compile(r"\b(open|read\w*|load\w*|from_\w+|\w*from(file|txt)|connect)\(")


class Definition(NamedTuple):
    """Stands for the function or class that a `def` or a `class` statement makes."""

    module: str
    qualname: str

    def has_made(self, value: Any) -> bool:
        code = getattr(value, "__code__", None)  # which keeps a wrapper's own name, where `functools.wraps` hides it
        qualname = code.co_qualname if code else getattr(value, "__qualname__", None)
        return self == (getattr(value, "__module__", None), qualname)


def assigned_names(trees: Trees) -> set[str]:
    """Less those that say where the job runs."""
    assigned = {name for tree in trees.values() for name in variables(tree, ast.Store)}
    of_the_job = {name for tree in trees.values() for name in globals_of_the_job(tree)}
    return _with_aliases(assigned - of_the_job, trees)


def names_of_the_moment(trees: Trees) -> set[str]:
    return _with_aliases({name for tree in trees.values() for name in globals_of_the_moment(tree)}, trees)


def names_of_state(trees: Trees) -> set[str]:
    """Of what the functions change, which a script's trial of the plug-in or a prediction changes too."""
    return _with_aliases(_changed_by(_functions(trees)), trees)


def names_loaded_lazily(trees: Trees) -> set[str]:
    """Of what a function changes that reads a file, as in `if WORDS is None: WORDS = read_words()`."""
    functions = _functions(trees)
    readers = {function.name for function in functions if _READS.search(ast.unparse(function))}
    loaders = [each for each in functions if readers.intersection([each.name, *variables(each, ast.Load)])]
    return _changed_by(loaders)


def may_read_on_import(node: ast.AST) -> bool:
    """Whether it makes a call that is not pure, outside the bodies of its functions."""
    match node:
        case ast.FunctionDef(args=defaults) | ast.Lambda(args=defaults):
            return may_read_on_import(defaults)
        case ast.Call(callee) if not _PURE.fullmatch(ast.unparse(callee).rpartition(".")[2]):
            return True
    return any(map(may_read_on_import, ast.iter_child_nodes(node)))


def worked_out(trees: Trees) -> Iterator[Written]:
    """Those that the source sets once, and that its code never changes."""
    # An array also changes through its parts, as in `MEAN.data.mul_(0.9)`, which says nothing of a number of that name.
    array_state = _names_along_changes(trees.values())
    for place, value in _set_once(trees):
        if not (hasattr(value, "shape") and place.attribute in array_state):
            yield place, value


def _with_aliases(names: set[str], trees: Trees) -> set[str]:
    """Also the names under which other modules import them."""
    imports = [node for tree in trees.values() for node in ast.walk(tree) if isinstance(node, ast.alias)]
    return names | {alias.asname for alias in imports if alias.asname and alias.name in names}


def _set_once(trees: Trees) -> Iterator[Written]:
    known: dict[str, Any] = {}  # of all the modules, since each may import from those before it
    changed = list(_changed_in_place(trees.values(), MUTATORS))
    global_state = {name for owner, name in changed if not owner or owner in trees}
    class_state = {name for owner, name in changed if owner}
    for module, tree in trees.items():
        stores = Counter(variables(tree, ast.Store))
        for statement in tree.body:
            known |= _libraries_imported(statement)
            for name, value in _assigned(statement, known):
                if stores[name] == 1 and name not in global_state:
                    known[name] = value
                    yield Global(module, name), value
            match statement:
                case ast.FunctionDef(name, decorator_list=[]) | ast.ClassDef(name) if not stores[name]:
                    known[name] = Definition(module, name)
                    yield Global(module, name), known[name]
                case ast.ImportFrom(origin, aliases, level) if level or origin in trees:
                    for alias in aliases:
                        name = alias.asname or alias.name
                        if alias.name in known and not stores[name]:
                            yield Global(module, name), known[alias.name]
            if isinstance(statement, ast.ClassDef):
                yield from _class_constants(module, statement.name, statement, known, class_state)


def _class_constants(
    module: str, path: str, cls: ast.ClassDef, known: dict[str, Any], state: Container[str]
) -> Iterator[Written]:
    """With those of the classes inside it. `path` is its own dotted name."""
    found: dict[str, Any] = {}
    for statement in cls.body:
        found |= dict(_assigned(statement, known | found))
        match statement:
            case ast.FunctionDef(name, decorator_list=[]):
                found[name] = Definition(module, f"{path}.{name}")
            case ast.ClassDef(name):
                yield from _class_constants(module, f"{path}.{name}", statement, known, state)
    yield from ((Global(module, f"{path}.{name}"), value) for name, value in found.items() if name not in state)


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


def _functions(trees: Trees) -> list[ast.FunctionDef]:
    return [node for tree in trees.values() for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]


def _changed_by(functions: list[ast.FunctionDef]) -> set[str]:
    nodes = [node for function in functions for node in ast.walk(function)]
    rebound = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    return rebound | _names_along_changes(functions)


def _names_along_changes(trees: Iterable[ast.AST]) -> set[str]:
    """MEAN and `data`, for `MEAN.data.mul_(0.9)`."""
    changes = _changed_in_place(trees, ARRAY_MUTATORS)
    return {word for owner, name in changes for word in (*owner.split("."), name)}


def _changed_in_place(trees: Iterable[ast.AST], mutators: re.Pattern[str]) -> Iterator[tuple[str, str]]:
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
