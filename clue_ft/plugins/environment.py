"""The environment variables that are no settings, and what a module makes of them."""

import ast
import re

# Those that say where a job runs, and secrets, of which not even a hash belongs in a run's folder.
NO_SETTING = re.compile(
    r"""
      (LOCAL_|GROUP_|NODE_)?(RANK|WORLD_SIZE) | HOME | USER | HOSTNAME | TMPDIR | OMP_NUM_THREADS
    | (SLURMD?|PBS|LSB|SUBMITIT|TORCHELASTIC|CUDA|NCCL|GLOO|MASTER)_(?!ARRAY).*
    | (?i: .*(TOKEN|KEY)(_ID|_?\d+)? | .*(SECRET|PASSWORD).* )
    """,
    re.VERBOSE,
)


def globals_of_the_job(code: str) -> set[str]:
    """Those made from such a variable, as in `RANK = int(os.getenv("RANK", 0))` and then `IS_MAIN = RANK == 0`."""
    found: set[str] = set()
    for statement in ast.parse(code).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            continue
        nodes = list(ast.walk(statement))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
        reads_variable = re.search("getenv|environ", ast.unparse(statement)) and any(map(NO_SETTING.fullmatch, texts))
        if reads_variable or any(name.id in found for name in names):
            found |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return found
