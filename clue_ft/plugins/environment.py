"""The environment variables that are no settings, and what a module makes of them or of the clock."""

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


def _reads_variable_of_the_job(statement: ast.stmt) -> bool:
    constants = [node.value for node in ast.walk(statement) if isinstance(node, ast.Constant)]
    names_one = any(isinstance(constant, str) and NO_SETTING.fullmatch(constant) for constant in constants)
    return names_one and bool(re.search("getenv|environ", ast.unparse(statement)))


def _globals_made_from(code: str, is_origin: Callable[[ast.stmt], bool]) -> set[str]:
    found: set[str] = set()
    for statement in ast.parse(code).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            continue
        names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        if is_origin(statement) or any(name.id in found for name in names):
            found |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return found
