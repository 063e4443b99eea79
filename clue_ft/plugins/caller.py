"""What the user's running script or notebook may assign to in a plug-in's modules."""

import datetime
import inspect
import numbers
import pathlib
import re
import sys
import traceback
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, cast

from clue_ft.plugins.bytecode import (
    Argument,
    Path,
    Use,
    globals_assigned,
    globals_returned,
    texts_in,
    uses_in,
    with_inner_blocks,
)
from clue_ft.plugins.locations import FRAMEWORKS, is_library

MUTATORS = re.compile(r"append|extend|insert|add|update|setdefault|pop|popitem|remove|discard|clear|sort|reverse")
ARRAY_MUTATORS = re.compile(rf"{MUTATORS.pattern}|fill|load_state_dict|[a-z]\w*_")
_LAYER_MUTATORS = {"apply", "parameters", "named_parameters"}  # which hand a layer's weights to other code
_ARGUMENT_MUTATORS = re.compile(r"(.*\.)?(shuffle|setattr|copyto|patch\.dict|[a-z]\w*_)")  # of their first argument
# What shows, measures, copies or stores a value, or computes another from it.
_READERS = re.compile(
    r"print|len|repr|str|format|int|float|bool|type|isinstance|sorted|sum|min|max|mean|std|norm|size|item|tolist"
    r"|clone|(deep)?copy|keys|state_dict|save\w*|dumps?|log|debug|info|warning|finetune"
    r"|(BINARY|UNARY|COMPARE|CONTAINS|IS|FORMAT|CONVERT|POP|PRINT|TO)_[A-Z_]+"
)
_IMMUTABLE = str | bytes | numbers.Number | pathlib.PurePath | datetime.date | None
_SETTERS = {"setattr", "patch"}  # which take the attribute's name as a text
_MODULE_LOOKUPS = {"import_module", "__import__", "modules"}
_NAME_LOOKUPS = {"exec", "eval", "getattr", "vars", "__dict__", "attrgetter", "run_path"}
_STORES = {"STORE_ATTR", "STORE_SUBSCR", "DELETE_SUBSCR"}
_PYTHONS_OWN = re.compile(r"__\w+__|_abc_impl")
_UNKNOWN = object()  # such as a local of a function that is not running
_ANY_MODULE = object()  # one that is found by its name

Namespace = Mapping[str, Any]


class Assignments:
    """Those in the user's code that is running now, and in the user's functions and classes that this names.

    An assignment counts whether or not it has run yet. Where its owner or its name is known only as it runs, it counts
    for all that it could be. `own` names the functions in `modules` that are the plug-in itself, which are left out.
    `entry` has the name by which the config knows the plug-in.
    """

    def __init__(self, modules: Collection[str], own: Container[str], entry: Container[str]) -> None:
        self._modules = modules
        self._own = own
        self._entry = entry
        self.calls_helper = False  # whether the code uses one of the plug-in's own functions other than that
        self._replaced: list[tuple[Any, str]] = []  # a module or a class, and its attribute
        self._subjects_of_computed_names: list[Any] = []
        self._handed_on: list[Any] = []  # what the code uses as a whole, and so may give another name
        self._changed: list[Any] = []  # in place
        self._handled: list[Any] = []  # given to code that may change it, or kept under another name
        self._names: set[str] = set()  # of the variables and attributes that the code uses
        self._followed: set[tuple[Any, ...]] = set()
        self._unread = list(_running_code())
        self._running = {code for code, _ in self._unread}
        self._unread += _code_run_on_import(modules)
        while self._unread:
            self._read(*self._unread.pop())

    def include(self, owner: Any, name: str) -> bool:
        owners = [other for other, attribute in self._replaced if attribute == name]
        if _is_among(owner, owners) or _is_among(vars(owner)[name], self._changed):
            return True
        return _is_among(_UNKNOWN, owners) and not _PYTHONS_OWN.fullmatch(name)

    def handles(self, value: Any) -> bool:
        """Whether the code does more with it than to look at it, and so could change it in some way."""
        return not isinstance(value, _IMMUTABLE) and _is_among(value, self._handled)

    def may_include(self, owner: Any, name: str) -> bool:
        """Under a name that the code computes."""
        if _PYTHONS_OWN.fullmatch(name):
            return False
        subjects = self._subjects_of_computed_names
        if _is_among(owner, subjects):
            return True
        could_be_unknown = _is_among(_UNKNOWN, subjects) and _is_among(owner, self._handed_on)
        return isinstance(owner, ModuleType) and (could_be_unknown or _is_among(_ANY_MODULE, subjects))

    def uses_any(self, names: Iterable[str]) -> bool:
        """As a variable or an attribute."""
        return not self._names.isdisjoint(names)

    def may_use(self, name: str) -> bool:
        """Whether the code could get at a global or an attribute of this name, and so change it in any way."""
        return self.uses_any({name, *_NAME_LOOKUPS})

    def _read(self, code: CodeType, namespace: Namespace) -> None:
        for block in with_inner_blocks(code):
            if block is not code and block in self._running:  # and so is read with its locals
                continue
            # An inner function's parameters hide what has the same name outside it.
            hidden = dict.fromkeys(block.co_varnames[: block.co_argcount], _UNKNOWN) if block is not code else {}
            scope = {**namespace, **hidden}
            names = set(block.co_names)
            self._names |= names
            if _SETTERS & names:
                self._replaced += [(_UNKNOWN, text.rpartition(".")[2]) for text in texts_in(block)]
            for use in uses_in(block):
                values = _values_along(use.path, scope)
                self._handed_on.append(values[-1])
                self._note_handling(use, values)
                self._note_change(use, values)
                self._note_changed_argument(use, scope)
                self._note_computed_name(use, scope, names)
                self._follow_use(use, values, scope, names)

    def _note_handling(self, use: Use, values: list[Any]) -> None:
        """`f(a.b)`, `a.b.f()`, `[a.b]` or `c = a.b`. To call `a.b` itself is only to try it out."""
        if not use.taken_by or _READERS.fullmatch(use.taken_by[-1]) or isinstance(values[-1], _IMMUTABLE):
            return
        # An item of a dict or a list is mostly a number or a text, but a slice of an array shares its memory.
        keeps_item = use.taken_by[-1].startswith("STORE") and "BINARY_SUBSCR" in use.operations
        if not (keeps_item and isinstance(values[-1], dict | list)):
            self._handled += values[:-1] if use.taken_by == use.path else values

    def _note_change(self, use: Use, values: list[Any]) -> None:
        """`a.b = 1`, `a.b[0] = 1` or `a.b.append(1)`."""
        if "STORE_ATTR" in use.operations and len(values) > 1 and isinstance(values[-2], ModuleType | type):
            self._replaced.append((values[-2], use.path[-1]))
        elif _changes_in_place(use):
            self._note_in_place(use.path, values)

    def _note_changed_argument(self, use: Use, namespace: Namespace) -> None:
        """`shuffle(a.b)` or `zeros_(a.b)`."""
        first = use.arguments[0] if use.arguments else None
        if isinstance(first, tuple) and _ARGUMENT_MUTATORS.fullmatch(".".join(use.path)):
            self._note_in_place(first, _values_along(first, namespace))

    def _note_in_place(self, path: Path, values: list[Any]) -> None:
        self._changed += [value for value in values if not isinstance(value, ModuleType | type | None)]
        if values[0] is _UNKNOWN:
            attributes = path[2:] if path[0] == "self" else path[1:]
            self._replaced += [(_UNKNOWN, name) for name in attributes]

    def _note_computed_name(self, use: Use, namespace: Namespace, names: set[str]) -> None:
        """`setattr(a, name, 1)`, `patch(name, 1)`, `vars(a).update(b)` or `a.__dict__[name] = 1`."""
        has_literal_name = any(isinstance(argument, str) for argument in use.arguments[:2])
        is_setter = _SETTERS & set(use.path) and not has_literal_name
        is_looked_up = use.path[-1] in ("vars", "getattr", "import_module") and _changes_in_place(use)
        if "__dict__" in use.path and _changes_in_place(use):
            holder: Argument = use.path[: use.path.index("__dict__")]
        elif use.arguments and (is_setter or is_looked_up):
            holder = use.arguments[0]
        else:
            return
        subject = _value_of(holder, namespace)
        if use.path[-1] == "patch" or (subject is _UNKNOWN and names & _MODULE_LOOKUPS):
            subject = _ANY_MODULE
        if holder != ("self",):
            self._subjects_of_computed_names.append(subject)

    def _follow_use(self, use: Use, values: list[Any], namespace: Namespace, names: Container[str]) -> None:
        """Read the user's function that it names, or the methods of its class. `names` are all that the code has."""
        arguments = [_value_of(argument, namespace) for argument in use.arguments]
        value = values[-1]
        owner = values[-2] if len(values) > 1 else None
        if isinstance(value, MethodType):
            owner = value.__self__
            value = value.__func__
        if isinstance(value, FunctionType | classmethod | staticmethod):
            self._follow(value, owner, arguments)
            return
        for cls in inspect.getmro(value if isinstance(value, type) else type(value)):
            # A class beside the plug-in may be another plug-in, whose hooks keep state and set nothing.
            is_beside = cls.__module__ in self._modules
            for name, method in vars(cls).items():
                is_set_up = name in ("__init__", "__enter__") and cls.__name__ not in self._own
                if not is_beside or name in names or is_set_up:
                    self._follow(method, value, [])

    def _follow(self, method: Any, owner: Any, arguments: list[Any]) -> None:
        """Read a function, with its parameters bound to what is known of its arguments."""
        if not isinstance(method, FunctionType | classmethod | staticmethod):
            return
        function = inspect.unwrap(cast(FunctionType, method))  # a classmethod wraps its function too
        if not isinstance(function, FunctionType) or not _is_users(function.__code__, function.__globals__):
            return
        code = function.__code__
        parameters = code.co_varnames[: code.co_argcount]
        is_method = owner is not None and not isinstance(owner, ModuleType) and "." in function.__qualname__
        if is_method and not isinstance(method, staticmethod):
            is_unmade = isinstance(owner, type) and not isinstance(method, classmethod)
            arguments = [_UNKNOWN if is_unmade else owner, *arguments]
        call = (function, *map(id, arguments))
        is_own = function.__module__ in self._modules and function.__name__ in self._own
        self._names.update(globals_returned(code))
        self._handled += map(function.__globals__.get, globals_returned(code))
        self.calls_helper |= is_own and function.__qualname__.partition(".")[0] not in self._entry
        if call in self._followed or code in self._running or is_own:
            return
        self._followed.add(call)
        self._replaced += [(sys.modules.get(function.__module__), name) for name in globals_assigned(code)]
        bound = dict.fromkeys(parameters, _UNKNOWN) | dict(zip(parameters, arguments, strict=False))
        self._unread.append((code, function.__globals__ | bound))


def _running_code() -> Iterator[tuple[CodeType, Namespace]]:
    for innermost in sys._current_frames().values():
        for frame, _ in traceback.walk_stack(innermost):
            if _is_users(frame.f_code, frame.f_globals):
                yield frame.f_code, {**frame.f_globals, **frame.f_locals}
    main = vars(sys.modules["__main__"])
    for cell in main.get("_ih", ()):  # a notebook's history
        with suppress(SyntaxError):
            yield compile(cell, "<cell>", "exec"), main


def _code_run_on_import(modules: Collection[str]) -> Iterator[tuple[CodeType, Namespace]]:
    """The top level of the user's other modules that import one of these, without their functions."""
    last_names = "|".join(module.rpartition(".")[2] for module in modules)
    imports_one = re.compile(rf"^\s*(import|from) .*\b({last_names})\b".encode(), re.MULTILINE)
    for name, module in list(sys.modules.items()):
        namespace = getattr(module, "__dict__", {})
        file = str(namespace.get("__file__"))
        if name in modules or name == "__main__" or not file.endswith(".py") or is_library(file):
            continue
        with suppress(OSError, SyntaxError):  # its file has gone, or is being edited
            if imports_one.search(source := pathlib.Path(file).read_bytes()):
                code = compile(source, file, "exec")
                constants = tuple(None if isinstance(value, CodeType) else value for value in code.co_consts)
                yield code.replace(co_consts=constants), namespace


def _is_users(code: CodeType, namespace: Namespace) -> bool:
    """A framework may be installed from a clone."""
    package = str(namespace.get("__name__")).partition(".")[0]
    return not (is_library(code.co_filename) or package in FRAMEWORKS)


def _values_along(path: Path, namespace: Namespace) -> list[Any]:
    """Those of `a`, `a.b` and `a.b.c`."""
    # A function that is not running has no locals, but the modules that it imports are in sys.modules.
    values = [namespace.get(path[0], sys.modules.get(path[0], _UNKNOWN))]
    for name in path[1:]:
        values.append(inspect.getattr_static(values[-1], name, _UNKNOWN))  # or a lazy module would import to answer
    return values


def _value_of(argument: Argument, namespace: Namespace) -> Any:
    return _values_along(argument, namespace)[-1] if isinstance(argument, tuple) else _UNKNOWN


def _changes_in_place(use: Use) -> bool:
    return bool(use.operations & (_STORES | _LAYER_MUTATORS)) or any(map(ARRAY_MUTATORS.fullmatch, use.operations))


def _is_among(value: Any, others: Iterable[Any]) -> bool:
    """By identity, since arrays do not compare to one truth value."""
    return any(other is value for other in others)
