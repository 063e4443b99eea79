"""Studies that take no training: copies of a stored run, with weights of their own, that depend on one another."""

import json
import os
import re
import shutil
from pathlib import Path

from clue_ft.backbones.checkpoint import fingerprint
from clue_ft.config.schema import Config, ModelConfig
from clue_ft.results.dependents import record_needs
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder
from clue_ft.utils.files import digest
from tests.corpus import write
from tests.helpers import RELEASED

TEMPLATE = RELEASED / "finished/ocnli-tiny-seed1-a026e7f68a"
BASE = RELEASED / "tiny"


def make_run(path, *, state="finished", score=50.0, recorded=True, start=None, tokenizer=None, teacher=None):
    """`start`, `tokenizer` and `teacher` are paths as a user types them. Without `recorded` it has no `.needs/`."""
    run = RunFolder(Path(shutil.copytree(TEMPLATE, path)))
    weights = run.model / "model.safetensors"
    content = weights.read_bytes()
    weights.write_bytes(
        content[:-4] + bytes.fromhex(digest(str(path)))[:3] + content[-1:]
    )  # the last weight's mantissa
    with (run.model / "tokenizer_config.json").open("a") as file:
        file.write(" " * int(digest(str(path))[:3], 16))

    config = run.config_file.read_text(encoding="utf-8").replace("\nmodel:\n", "\nmodel:\n  tokenizer: null\n")
    for key, value in {"path": start or BASE, "tokenizer": tokenizer, "teacher": teacher}.items():
        config = re.sub(
            rf"(?m)^  {key}: .*", f"  {key}: {json.dumps(value and str(value), ensure_ascii=False)}", config
        )
    write(run.config_file, config)

    checkpoint = Path(start, "model") if start else BASE
    teachers = [RunFolder(file.parent) for file in sorted(Path(teacher).glob("**/result.json"))] if teacher else []
    if recorded:
        record_needs(run, Config(model=ModelConfig(tokenizer=tokenizer and str(tokenizer))), checkpoint, teachers)
    taught = digest([(fingerprint(one.model), FinishedRun(one).settings) for one in teachers]) if teachers else None
    changes = {
        "model_fingerprint": fingerprint(checkpoint, tokenizer and Path(tokenizer)),
        "teacher_fingerprint": taught,
    }
    write(run.result_file, json.dumps(run.result() | changes | {"score": score}))

    if state != "finished":
        run.result_file.unlink()
        write(run.checkpoints / "step-000000004.safetensors", "state")
    if state == "stopped":
        shutil.rmtree(run.model)
    return run


def snapshot(root="."):
    """Every file's content and every link's target, by real path. No link is followed."""
    found = {}
    for folder, children, names in os.walk(os.path.realpath(root)):
        children[:] = [child for child in children if child not in (".state", ".cache")]
        for path in (Path(folder, name) for name in (*children, *names) if name != ".lock"):
            if path.is_symlink() or path.is_file():
                found[path] = path.readlink() if path.is_symlink() else path.read_bytes()
    return found
