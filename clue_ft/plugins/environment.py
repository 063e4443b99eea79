"""What a module makes of its surroundings: the variables that are no settings, the clock, and the command line."""

import ast
import re
from collections.abc import Callable

# Those that say where a job runs, and secrets, of which not even a hash belongs in a run's folder.
NO_SETTING = re.compile(
    r"""
      (LOCAL_|GROUP_|NODE_)?(RANK|WORLD_SIZE) | HOME | USER | HOSTNAME | TMPDIR | OMP_NUM_THREADS
    | (SLURMD?|PBS|LSB|SUBMITIT|TORCHELASTIC|CUDA|NCCL|GLOO|MASTER)_(?!ARRAY).*
    | (?i: .*(TOKEN|KEY)(_ID|_?\d+)? | .*(SECRET|PASSWORD).* )
    """,
    re.VERBOSE,
)
_CLOCK = re.compile(r"\b(time|(strf|local|gm|c|asc)time|monotonic|perf_counter|now|utcnow|today|getpp?id)\(")


def globals_of_the_job(code: str) -> set[str]:
    """Those made from such a variable, as in `RANK = int(os.getenv("RANK", 0))` and then `IS_MAIN = RANK == 0`."""
    return _globals_made_from(code, _reads_variable_of_the_job)


def globals_of_the_moment(code: str) -> set[str]:
    """Those made from the time, as in `DAY = date.today()` and then `LOG = f"{DAY}.log"`."""
    return _globals_made_from(code, lambda statement: bool(_CLOCK.search(ast.unparse(statement))))


def globals_of_the_command_line(code: str) -> set[str]:
    """Those that it parses from there and then uses, as in `ARGS = parser.parse_args()` or `ARGS = options()`."""
    tree = ast.parse(code)
    parsers = {"argv", "parse_args", "parse_known_args"}
    parsed: set[str] = set()
    for statement in tree.body:
        if parsers.isdisjoint(re.findall(r"\w+", ast.unparse(statement))):
            continue
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            parsers.add(statement.name)
        else:
            parsed |= _variables(statement, ast.Store)
    return parsed & _variables(tree, ast.Load)


def _variables(tree: ast.AST, use: type[ast.expr_context]) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, use)}


def _reads_variable_of_the_job(statement: ast.stmt) -> bool:
    constants = [node.value for node in ast.walk(statement) if isinstance(node, ast.Constant)]
    names_one = any(isinstance(constant, str) and NO_SETTING.fullmatch(constant) for constant in constants)
    return names_one and bool(re.search("getenv|environ", ast.unparse(statement)))


def _globals_made_from(code: str, is_origin: Callable[[ast.stmt], bool]) -> set[str]:
    found: set[str] = set()
    for statement in ast.parse(code).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            continue
        if is_origin(statement) or found & _variables(statement, ast.expr_context):
            found |= _variables(statement, ast.Store)
    return found
