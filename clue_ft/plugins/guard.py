"""What keeps a second import of a user's module from writing files, starting programs and using the network."""

import ast
import gc
import importlib.util
import re
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, FunctionType, ModuleType
from typing import Any

from clue_ft.plugins.bytecode import with_inner_blocks
from clue_ft.plugins.locations import is_library
from clue_ft.plugins.readings import ON_IMPORT, opens_for_writing

# Python's audit events.
_EFFECTS = re.compile(
    r"os\.(remove|rename|mkdir|rmdir|truncate|link|symlink|system)|shutil\.rmtree|subprocess\.Popen|\w+\.connect"
)
# Compiled code, as behind `torch.save`, writes without an event. So such calls are known by their names.
_WRITERS = re.compile(r"(save|export|(im)?write(?!r$)|serialize(?!r$))\w*|dump|to_(parquet|feather|hdf|sql)")
_DATABASES = re.compile(r"(.*\.)?((shelve|n?dbm|gnu|lmdb|zarr)\.open\w*|connect|DB|\w+Writer)(?<!DictWriter)")
_OPENERS = re.compile(r".*(\.open\w*|File|Store|Dataset)")  # such as `h5py.File`, which write if their mode says so
_WRITING_MODE = re.compile(r"[wax][+-]?|r\+")
_NOTE = "__note_skipped__"  # the global through which a module reports a statement that failed
_REFUSE = "__refuse__"  # and the one that it calls in place of a writer whose result it needs

_skipped: list[BaseException] | None = None  # a list during a second import
_unguarded: dict[CodeType, CodeType] = {}  # each function's code as it is written, by its code without writers


@contextmanager
def without_effects(files: dict[str, str]) -> Iterator[list[BaseException]]:
    """Inside, these modules are imported from these files. Yields why any of their statements was cut short.

    It cannot be undone, so it is for a process that ends afterwards.
    """
    global _skipped
    _skipped = []
    tempfile.gettempdir()  # whose first call writes a file, which the modules may not
    sys.meta_path.insert(0, _GuardedFinder(files))
    sys.addaudithook(_refuse_effect)
    yield _skipped
    for function in gc.get_objects():  # since an object's fingerprint covers the code of its class
        if type(function) is FunctionType and function.__code__ in _unguarded:
            function.__code__ = _unguarded[function.__code__]


def refuse_in_second_import() -> None:
    if _skipped is not None:
        _note_skipped(refusal := PermissionError("The module's first import has done this already."))
        raise refusal


def _note_skipped(cause: BaseException) -> None:
    assert _skipped is not None  # since it is called in a second import
    _skipped.append(cause)


def _refuse_effect(event: str, arguments: tuple[Any, ...]) -> None:
    if not (opens_for_writing(event, arguments) or _EFFECTS.fullmatch(event)):
        return
    running = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
    being_imported = next((code.co_filename for code in running if code.co_name == ON_IMPORT), None)
    if being_imported and not is_library(being_imported):  # a library's own import may do what it needs
        refuse_in_second_import()


class _GuardedFinder:
    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if (file := self._files.get(name)) is None:
            return None
        return importlib.util.spec_from_file_location(name, file, loader=_GuardedLoader(name, file))


class _GuardedLoader(SourceFileLoader):
    """Skips each call of a writer, and the rest of a top-level statement that fails."""

    def get_code(self, fullname: str) -> CodeType:
        tree = ast.parse(self.get_data(self.path), self.path)
        own_functions = {statement.name for statement in tree.body if isinstance(statement, ast.FunctionDef)}
        tree.body = [_tolerated(statement) for statement in tree.body]
        written = self._compiled(tree)
        guarded = self._compiled(_WithoutWriters(own_functions).visit(tree))
        _unguarded.update(zip(with_inner_blocks(guarded), with_inner_blocks(written), strict=True))
        return guarded

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update({_NOTE: _note_skipped, _REFUSE: refuse_in_second_import})
        super().exec_module(module)

    def _compiled(self, tree: ast.Module) -> CodeType:
        return compile(ast.fix_missing_locations(tree), self.path, "exec", dont_inherit=True)


class _WithoutWriters(ast.NodeTransformer):
    def __init__(self, own_functions: set[str]) -> None:
        self._own_functions = own_functions  # which may run, since their bodies are guarded

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        if isinstance(node.value, ast.Call) and self._may_write(node.value):
            return ast.Expr(_in_place_of(node.value, ast.Constant(None)))
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if self._may_write(node):
            return _in_place_of(node, ast.Call(ast.Name(_REFUSE, ast.Load()), [], []))
        return self.generic_visit(node)

    def _may_write(self, call: ast.Call) -> bool:
        callee = ast.unparse(call.func)
        if callee in self._own_functions:
            return False
        if _WRITERS.fullmatch(callee.rpartition(".")[2]) or _DATABASES.fullmatch(callee):
            return True
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        texts = [str(argument.value) for argument in arguments if isinstance(argument, ast.Constant)]
        return bool(_OPENERS.fullmatch(callee)) and any(map(_WRITING_MODE.fullmatch, texts))


def _in_place_of(call: ast.Call, other: ast.expr) -> ast.expr:
    """The call stays in a branch that is never taken, so that its function keeps its closure and inner blocks."""
    return ast.IfExp(ast.Name(_REFUSE, ast.Load()), other, call)


def _tolerated(statement: ast.stmt) -> ast.stmt:
    match statement:
        case ast.ImportFrom("__future__") | ast.Expr(ast.Constant()):  # which must stay first
            return statement
    [attempt] = ast.parse(f"try: pass\nexcept (Exception, SystemExit) as __cause__: {_NOTE}(__cause__)").body
    assert isinstance(attempt, ast.Try)
    attempt.body = [statement]
    return attempt
