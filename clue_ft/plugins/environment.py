"""What a module makes of its surroundings: the variables that are no settings, the clock, and the command line."""

import ast
import re
from collections.abc import Callable, Iterable

# Those that say where a job runs, and secrets, of which not even a hash belongs in a run's folder.
NO_SETTING = re.compile(
    r"""
      (LOCAL_|GROUP_|NODE_)?(RANK|WORLD_SIZE) | HOME | USER | HOSTNAME | TMPDIR | OMP_NUM_THREADS
    | (SLURMD?|PBS|LSB|SUBMITIT|TORCHELASTIC|CUDA|NCCL|GLOO|MASTER)_(?!ARRAY).*
    | (?i: .*(TOKEN|KEY)(_ID|_?\d+)? | .*(SECRET|PASSWORD).* )
    """,
    re.VERBOSE,
)
COMMAND_LINE = frozenset({"argv", "parse_args", "parse_known_args"})
_CLOCK = re.compile(r"\b(time|(strf|local|gm|c|asc)time|monotonic|perf_counter|now|utcnow|today|getpp?id)\(")


def globals_of_the_job(tree: ast.Module) -> set[str]:
    """Those made from such a variable, as in `RANK = int(os.getenv("RANK", 0))` and then `IS_MAIN = RANK == 0`."""
    return _globals_made_from(tree, _reads_variable_of_the_job)


def globals_of_the_moment(tree: ast.Module) -> set[str]:
    """Those made from the time, as in `DAY = date.today()` and then `LOG = f"{DAY}.log"`."""
    return _globals_made_from(tree, lambda statement: bool(_CLOCK.search(ast.unparse(statement))))


def globals_of_the_command_line(tree: ast.Module, parsers: set[str]) -> set[str]:
    """Those that it parses from there and then uses, as in `ARGS = parser.parse_args()` or `ARGS = options()`."""
    statements = [statement for statement in tree.body if not isinstance(statement, ast.FunctionDef | ast.ClassDef)]
    parsed = {name for each in statements if parsers & _names(each) for name in variables(each, ast.Store)}
    return parsed.intersection(variables(tree, ast.Load))


def command_line_parsers(trees: Iterable[ast.Module]) -> set[str]:
    """The names of what reads it, with the functions and classes that do so through others."""
    statements = [statement for tree in trees for statement in tree.body]
    uses = [(each.name, _names(each)) for each in statements if isinstance(each, ast.FunctionDef | ast.ClassDef)]
    imports = [node for each in statements for node in ast.walk(each) if isinstance(node, ast.alias)]
    uses += [(alias.asname, {alias.name}) for alias in imports if alias.asname]
    parsers = set(COMMAND_LINE)
    while more := {name for name, used in uses if used & parsers} - parsers:
        parsers |= more
    return parsers


def variables(tree: ast.AST, use: type[ast.expr_context]) -> list[str]:
    """Each as often as it is used in this way."""
    return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, use)]


def _names(tree: ast.AST) -> set[str]:
    """Of its variables and attributes."""
    return {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}.union(variables(tree, ast.Load))


def _reads_variable_of_the_job(statement: ast.stmt) -> bool:
    constants = [node.value for node in ast.walk(statement) if isinstance(node, ast.Constant)]
    names_one = any(isinstance(constant, str) and NO_SETTING.fullmatch(constant) for constant in constants)
    return names_one and bool(re.search("getenv|environ", ast.unparse(statement)))


def _globals_made_from(tree: ast.Module, is_origin: Callable[[ast.stmt], bool]) -> set[str]:
    found: set[str] = set()
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            continue
        if is_origin(statement) or found.intersection(variables(statement, ast.expr_context)):
            found.update(variables(statement, ast.Store))
    return found
