"""Writing predict.py: the parts in `script/`, with the definitions that they import from clue_ft copied in.

So an export truncates, cuts windows and decodes with the very code that the run used.
"""

import ast
from importlib.resources import files

_DOCSTRING = '''"""Predict with the model in this folder. README.md says how.

As a program it reads an input a line, and writes an answer a line. From Python: predict(Model(), inputs).
"""'''


def predict_script(backend: str, part: str) -> str:
    imports: set[str] = set()
    definitions: dict[str, None] = {}  # an ordered set

    def include(module: str, names: set[str] | None = None) -> None:
        package, _, stem = module.rpartition(".")
        source = (files(package) / f"{stem}.py").read_text(encoding="utf-8")
        statements = ast.parse(source).body
        if names:
            names = _needed_names(statements, names)
            statements = [statement for statement in statements if _bound_by(statement) & names]
        for statement in statements:
            if isinstance(statement, ast.Import):
                imports.add(ast.unparse(statement))
            elif not isinstance(statement, ast.ImportFrom):
                definitions[_source_of(statement, source)] = None
            elif not statement.level:  # a relative import is of another part
                wanted = _bound_by(statement) & names if names else _bound_by(statement)
                if str(statement.module).startswith("clue_ft"):
                    include(str(statement.module), wanted)
                else:
                    imports.update(f"from {statement.module} import {name}" for name in wanted)

    for name in (f"{backend}_backend", "model", part, "main"):
        include(f"clue_ft.export.script.{name}")
    header = "\n".join([_DOCSTRING, "", *sorted(imports, key=lambda line: (line.startswith("from"), line))])
    return "\n\n\n".join([header, *definitions]) + "\n"


def _needed_names(statements: list[ast.stmt], names: set[str]) -> set[str]:
    """`names`, and all that their definitions refer to."""
    definitions = [statement for statement in statements if _bound_by(statement) & names]
    used = {node.id for definition in definitions for node in ast.walk(definition) if isinstance(node, ast.Name)}
    return names if used <= names else _needed_names(statements, names | used)


def _bound_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name for alias in statement.names}
    return set(map(ast.unparse, statement.targets)) if isinstance(statement, ast.Assign) else set()


def _source_of(statement: ast.stmt, source: str) -> str:
    """With its decorators and comments."""
    first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
    return "\n".join(source.split("\n")[first - 1 : statement.end_lineno])
