"""The source code behind a `_target_`: reading it for the run's name, and importing it as it is now."""

import ast
import importlib.util
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from clue_ft.plugins.edits import is_edited_since_import
from clue_ft.plugins.locations import FRAMEWORKS, is_library
from clue_ft.plugins.readings import ON_IMPORT, Reader, content_of, forget, readings_of, watching
from clue_ft.utils.errors import UserError
from clue_ft.utils.files import checksum, digest, remove

_LOOKUPS = {"globals", "eval", "modules", "__subclasses__"}  # code that uses these may reach any name
_REGISTRY = re.compile(
    r"__init_subclass__|metaclass=(?!(abc\.)?ABCMeta)"
)  # with one, defining a class can have an effect

_IMPORTED: dict[str, str] = {}  # each module's text when it was last imported


class Source(NamedTuple):
    file: Path
    text: str
    code: str  # the statements that matter, without comments and layout


def module_file(module: str) -> Path | None:
    """Find a module's file without importing it or its packages."""
    top, *rest = module.split(".")
    try:
        spec = PathFinder.find_spec(top) or importlib.util.find_spec(top)
    except ValueError:  # a module that was made in memory
        return None
    if spec is None or not rest:
        return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None
    stems = [Path(folder, *rest) for folder in spec.submodule_search_locations or ()]
    files = [file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py"))]
    return next((file for file in files if file.is_file()), None)


def read_sources(module: str, name: str | None = None) -> dict[str, Source]:
    """The module and the user's modules that it imports, each after those that it depends on.

    With `name`, the module's other functions and classes count only if `name` uses them. So adding a second idea to a
    file leaves the first idea's runs alone.
    """
    if name is not None:
        whole = read_sources(module)
        if any(_REGISTRY.search(source.code) for source in whole.values()):
            return whole
    found: dict[str, Source] = {}
    visited: set[tuple[str, str | None]] = set()

    def visit(module: str, name: str | None) -> None:
        if (module, name) in visited or (file := module_file(module)) is None or is_library(file):
            return
        visited.add((module, name))
        text = importlib.util.decode_source(file.read_bytes())
        statements = ast.parse(text, file).body
        statements = statements if name is None else _used_by(name, statements)
        package = module if file.name == "__init__.py" else module.rpartition(".")[0]
        for other in (*_packages(module), *_imports(statements, package)):
            visit(other, None)
        found.setdefault(module, Source(file, text, "\n".join(map(ast.unparse, statements))))

    visit(module, name)
    return found


def readers_in(sources: dict[str, Source]) -> frozenset[Reader]:
    """The parts of these modules that may read a file."""
    return frozenset(
        Reader(source.file.absolute(), name)
        for source in sources.values()
        for name in (ON_IMPORT, *re.findall(r"(?:def|class) (\w+)", source.code))
    )


def import_fresh(module: str, sources: dict[str, Source]) -> ModuleType:
    """Import a module, and reload it if it or what it has read was edited, so that what runs is what was hashed."""
    loaded = [name for name in sources if name in sys.modules]
    files = [source.file.absolute() for source in sources.values()]
    read = readings_of(readers_in(sources))
    stale = _is_any_stale(sources)
    stale |= any(content_of(path) != content for path, content in read.items())
    _unload({path.absolute() for path in read if path.suffix == ".py"} - set(files))
    if stale or len(loaded) < len(sources):
        _drop_bytecode(files)
    if stale:
        forget(files)
    with watching():
        for name in loaded if stale else ():
            importlib.reload(sys.modules[name])
        imported = importlib.import_module(module)
    note_imported(sources)
    return imported


def sources_kept(path: str) -> dict[str, Source]:
    """The modules behind an import path, unless importing it would reload them. Nothing is imported."""
    if (here := str(Path.cwd())) not in sys.path:  # as importing a plug-in leaves it
        sys.path.append(here)
    module = next(filter(module_file, reversed(_packages(path))), None)
    if module is None:
        return {}
    sources = read_sources(module, path.removeprefix(f"{module}.").partition(".")[0])
    return {} if _is_any_stale(sources) else sources


def is_imported_unseen(sources: dict[str, Source]) -> bool:
    """Whether the user's program has imported one of these itself, and `import_fresh` would keep that import."""
    return any(name in sys.modules and name not in _IMPORTED for name in sources) and not _is_any_stale(sources)


def note_imported(sources: dict[str, Source]) -> None:
    _IMPORTED.update({name: source.text for name, source in sources.items()})


@cache
def package_fingerprint(module: str) -> str | None:
    """A hash of all the Python files of an installed package. None for the user's own files and for the frameworks."""
    top = module.partition(".")[0]
    if top in ("__main__", *FRAMEWORKS, *sys.stdlib_module_names):
        return None
    file = module_file(top) or module_file(module)
    if file is None or not is_library(file):
        return None
    files = sorted(file.parent.rglob("*.py")) if file.name == "__init__.py" else [file]
    return digest([checksum(each) for each in files])


def _unload(files: set[Path]) -> None:
    """Modules that a plug-in finds by name as it runs. Each run imports them anew, and so is seen to need them."""
    for name, module in list(sys.modules.items()) if files else ():
        if Path(getattr(module, "__dict__", {}).get("__file__") or "").absolute() in files:
            del sys.modules[name]
    _drop_bytecode(files)


def _drop_bytecode(files: Iterable[Path]) -> None:
    """Python trusts its bytecode after a same-sized edit within one second."""
    for file in files:
        with suppress(OSError, UserError):
            remove(Path(importlib.util.cache_from_source(str(file))))


def _is_any_stale(sources: dict[str, Source]) -> bool:
    return any(_is_stale(name, source) for name, source in sources.items() if name in sys.modules)


def _is_stale(module: str, source: Source) -> bool:
    if Path(sys.modules[module].__file__ or "").resolve() != source.file.resolve():
        return True
    if module in _IMPORTED:
        return _IMPORTED[module] != source.text
    return is_edited_since_import(sys.modules[module], source.file, source.text)


def _packages(module: str) -> list[str]:
    """a.b.c -> a, a.b"""
    return [module[: dot.start()] for dot in re.finditer(r"\.", module)]


def _imports(statements: list[ast.stmt], package: str) -> Iterator[str]:
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (module, *(f"{module}.{alias.name}" for alias in node.names))


def _used_by(name: str, statements: list[ast.stmt]) -> list[ast.stmt]:
    """Leave out the definitions that neither `name` nor any other statement refers to, and the `__main__` block."""
    statements = [s for s in statements if not (isinstance(s, ast.If) and "__name__ ==" in ast.unparse(s.test))]
    used, kept = {name}, list[ast.stmt]()
    while True:
        reached = [s for s in statements if not _defines(s) or (_defines(s) | _LOOKUPS) & used]
        if len(reached) == len(kept):
            return kept
        kept = reached
        used |= {word for statement in kept for word in re.findall(r"\w+", ast.unparse(statement))}


def _defines(statement: ast.stmt) -> set[str]:
    """The names that a statement binds, if binding them is all that it does."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        registers = any(not ast.unparse(decorator).startswith("dataclass") for decorator in statement.decorator_list)
        return set() if registers else {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom) and not getattr(statement, "level", 0):
        files = map(module_file, _imports([statement], ""))
        if all(file is None or is_library(file) for file in files) and statement.names[0].name != "*":
            return {alias.asname or alias.name.partition(".")[0] for alias in statement.names}
    return set()
