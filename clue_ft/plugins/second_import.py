"""Running a user's module once more, to learn what it reads and makes. This second import leaves files alone."""

import ast
import importlib.util
import io
import os
import re
import sys
import threading
import traceback
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from clue_ft.plugins.locations import is_library
from clue_ft.plugins.readings import ON_IMPORT, opens_for_writing

# Python's audit events.
_EFFECTS = re.compile(
    r"os\.(remove|rename|mkdir|rmdir|truncate|link|symlink|system)|shutil\.rmtree|subprocess\.Popen|\w+\.connect"
)
# Compiled code, as behind `torch.save`, writes without an event. So such calls are known by their names.
_WRITERS = re.compile(r"(save|export|write|serialize)\w*|dump|to_(parquet|feather|hdf|sql)")

_importing_threads: list[int] = []


class _WithoutWriters(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_writer = _WRITERS.fullmatch(ast.unparse(node.func).rpartition(".")[2])
        return ast.Constant(None) if is_writer else self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        """A writer is never called, and so keeps its code and the fingerprint of its class."""
        return node if _WRITERS.fullmatch(node.name) else self.generic_visit(node)


class _GuardedLoader(SourceFileLoader):
    """Skips the rest of a statement that fails, or that would write a file, start a program or use the network."""

    def get_code(self, fullname: str) -> CodeType:
        tree = _WithoutWriters().visit(ast.parse(self.get_data(self.path), self.path))
        tree.body = [_tolerated(statement) for statement in tree.body]
        return compile(ast.fix_missing_locations(tree), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        _install_guard()
        _importing_threads.append(threading.get_ident())
        try:
            super().exec_module(module)
        finally:
            _importing_threads.remove(threading.get_ident())


class GuardedFinder:
    """For `sys.meta_path`. It has these modules imported from these files, without effects."""

    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return _guarded_spec(name, self._files[name]) if name in self._files else None


def import_a_copy(name: str, file: os.PathLike[str]) -> None:
    """Run an imported module's statements in a namespace that is then dropped."""
    spec = _guarded_spec(name, os.fspath(file))
    original = sys.modules[name]
    sys.modules[name] = importlib.util.module_from_spec(spec)  # where its own code may look for it
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            _GuardedLoader(name, os.fspath(file)).exec_module(sys.modules[name])
    finally:
        sys.modules[name] = original


def refuse_in_second_import() -> None:
    if threading.get_ident() in _importing_threads:
        raise PermissionError("The module's first import has done this already.")


def _guarded_spec(name: str, file: str) -> ModuleSpec:
    spec = importlib.util.spec_from_file_location(name, file, loader=_GuardedLoader(name, file))
    assert spec is not None  # since it was given a loader
    return spec


def _tolerated(statement: ast.stmt) -> ast.stmt:
    match statement:
        case ast.ImportFrom("__future__") | ast.Expr(ast.Constant()):  # which must stay first
            return statement
    errors = ast.parse("Exception, SystemExit", mode="eval").body
    return ast.Try([statement], [ast.ExceptHandler(errors, None, [ast.Pass()])], [], [])


@cache
def _install_guard() -> None:
    sys.addaudithook(_refuse_effect)


def _refuse_effect(event: str, arguments: tuple[Any, ...]) -> None:
    if not _importing_threads or not (opens_for_writing(event, arguments) or _EFFECTS.fullmatch(event)):
        return
    running = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
    being_imported = next((code.co_filename for code in running if code.co_name == ON_IMPORT), None)
    if being_imported and not is_library(being_imported):  # a library's own import may do what it needs
        refuse_in_second_import()
