"""A hash of a live function, class or object, for plug-ins that come from a script or a notebook.

It follows what will really run: bytecode, defaults, closures, the globals that the code reads, and an object's
attributes. Installed libraries count by name. The hash is the same in every process of one Python version.
"""

import copyreg
import dis
import hashlib
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from clue_ft.plugins.bytecode import with_inner_blocks
from clue_ft.plugins.locations import is_library
from clue_ft.plugins.source_code import Source, package_fingerprint, read_sources
from clue_ft.utils.files import digest

# What a used object may still hold of its run, and what differs between processes without changing a result.
_OPAQUE_MODULES = ("clue_ft.backbones", "clue_ft.training", "os", "threading")
_SCALARS = {type(None), bool, int, float, complex, str}


def object_fingerprint(value: Any) -> str:
    module = getattr(value.func if isinstance(value, partial) else value, "__module__", None)
    return digest([_Walk().hash(value), package_fingerprint(module or "builtins")])


def value_fingerprint(value: Any) -> str:
    """Far faster on a lexicon. It is another hash than `object_fingerprint`, which runs are named by."""
    return _QuickWalk().hash(value)


def code_behind(value: Any) -> list[CodeType]:
    """The code of the user's functions and classes that it can reach."""
    return [part for part in _reached(value) if isinstance(part, CodeType)]


def sources_behind(value: Any) -> dict[str, Source]:
    """The user's modules that it can reach, apart from the running script."""
    modules = [module for code in code_behind(value) for module in _imported_by(code)]
    for part in _reached(value):
        if isinstance(part, ModuleType):
            modules.append(part.__name__)
        elif isinstance(part, FunctionType | type):
            modules.append(part.__module__)
    found: dict[str, Source] = {}
    for module in dict.fromkeys(modules):
        if module not in (None, "__main__"):
            found |= read_sources(module)
    return found


def words_behind(value: Any) -> set[str]:
    """The names and texts in the user's code that it can reach, with the modules that this imports as it runs."""
    code = code_behind(value)
    imported = [source for block in code for module in _imported_by(block) for source in read_sources(module).values()]
    code += [block for source in imported for block in with_inner_blocks(compile(source.code, source.file, "exec"))]
    return {word for block in code for word in (*block.co_names, *block.co_consts) if isinstance(word, str)}


def _reached(value: Any) -> list[Any]:
    walk = _Walk()
    walk.hash(value)
    return [part for part, _ in walk.seen.values()]


class _Walk:
    def __init__(self) -> None:
        self.seen: dict[int, tuple[Any, str]] = {}  # holding each value keeps its id from being used again

    def hash(self, value: Any) -> str:
        """Without recursion, since a trie or an automaton may be nested more deeply than Python's stack allows."""
        hashes: list[str] = []
        parts: Iterator[Any] = iter([value])
        unfinished: list[tuple[Any, Iterator[Any], list[str]]] = []  # each value, and where the walk was before it
        while True:
            for part in parts:
                if type(part) in _SCALARS:
                    hashes.append(repr(part))
                elif id(part) in self.seen:
                    hashes.append(self.seen[id(part)][1])
                else:
                    self.seen[id(part)] = part, "a cycle"
                    unfinished.append((part, parts, hashes))
                    parts, hashes = iter(self._parts(part)), [type(part).__name__]
                    break
            else:
                if not unfinished:
                    return hashes[0]
                fingerprint = digest(hashes)
                whole, parts, hashes = unfinished.pop()
                self.seen[id(whole)] = whole, fingerprint
                hashes.append(fingerprint)

    def _parts(self, value: Any) -> Iterable[Any]:
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.Tensor):
            content = value.detach().cpu().to_dense().contiguous().flatten().view(torch.uint8)
            return str(value.dtype), tuple(value.shape), hashlib.sha256(content.numpy()).hexdigest()
        if type(value) in (bytes, bytearray):
            return [hashlib.sha256(value).hexdigest()]
        if type(value) in (list, tuple, dict):
            return value.items() if isinstance(value, dict) else value
        if isinstance(value, set | frozenset):
            return sorted(map(self.hash, value))
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable
        if isinstance(value, ModuleType):
            return [value.__name__]
        if isinstance(value, FunctionType):
            return _of_function(value)
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, property):
            return value.fget, value.fset
        return _of_class(value) if isinstance(value, type) else _of_instance(value)


class _QuickWalk(_Walk):
    def _parts(self, value: Any) -> Iterable[Any]:
        if type(value) is dict and _SCALARS.issuperset(map(type, [*value, *value.values()])):
            return [repr(value)]
        return super()._parts(value)


def _of_function(function: FunctionType) -> Iterator[Any]:
    code = function.__code__
    installed = is_library(code.co_filename)
    yield from (function.__module__, function.__qualname__) if installed else (code,)
    if installed and hasattr(function, "__wrapped__"):  # by a decorator such as torch.no_grad
        yield function.__wrapped__
        return
    if not installed or "<locals>" in function.__qualname__:
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # not assigned yet
                yield cell.cell_contents
    if installed:
        return
    yield from (function.__defaults__, function.__kwdefaults__, vars(function))
    steps = [step for block in with_inner_blocks(code) for step in dis.get_instructions(block)]
    words = sorted({name for block in with_inner_blocks(code) for name in block.co_names})
    read = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
    yield from _lookups(function.__globals__, read, words, set())
    for module in _imported_by(code):
        yield [source.code for source in read_sources(module).values()]


def _imported_by(code: CodeType) -> list[str]:
    steps = (step for block in with_inner_blocks(code) for step in dis.get_instructions(block))
    return [step.argval for step in steps if step.opname == "IMPORT_NAME" and step.argval]


def _lookups(namespace: dict[str, Any], names: list[str], words: list[str], entered: set[str]) -> Iterator[Any]:
    """The values of `names`. For a module of the user's own, also those of its attributes that are among `words`."""
    for value in (namespace[name] for name in names if name in namespace):
        yield value
        if isinstance(value, ModuleType) and value.__name__ not in entered and not _is_installed(value):
            yield from _lookups(vars(value), words, words, entered | {value.__name__})


def _is_installed(module: ModuleType) -> bool:
    if module.__name__ == "__main__":  # its file is a library's under `python -m cProfile script.py`
        return False
    file = getattr(module, "__file__", None)
    return is_library(file) if file else module.__name__.partition(".")[0] in (*sys.stdlib_module_names, "torch")


def _of_class(cls: type) -> Iterable[Any]:
    module = sys.modules.get(cls.__module__)
    # A class that `exec` made claims to be a built-in, but has functions written in Python.
    is_made = cls.__module__ == "builtins" and any(isinstance(item, FunctionType) for item in vars(cls).values())
    if module is not None and _is_installed(module) and not is_made:
        return cls.__module__, cls.__qualname__
    members = {
        name: member
        for name, member in vars(cls).items()
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_"))
    }
    return cls.__bases__, members


def _of_instance(value: Any) -> Iterable[Any]:
    """What pickle would store. An open file or a lock counts by its type alone."""
    cls = type(value)
    if any(f"{cls.__module__}.".startswith(f"{module}.") for module in _OPAQUE_MODULES):
        return [cls]
    if isinstance(value, staticmethod | classmethod) or "__wrapped__" in getattr(value, "__dict__", ()):
        return cls, value.__wrapped__
    try:
        reducer = copyreg.dispatch_table.get(cls)
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:  # each library refuses in its own way
        return cls, getattr(value, "__dict__", None)
    if isinstance(reduced, str):
        return cls, reduced
    return [cls, *(list(part) if isinstance(part, Iterator) else part for part in reduced[1:])]
