"""An export is the model that was scored, replaces only what an export wrote, and gives nothing private away."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import transformers
from safetensors.numpy import load_file, save_file

import clue_ft
from clue_ft.answers.scores import Scores
from clue_ft.backbones.checkpoint import fingerprint
from clue_ft.data.examples import TextExample
from clue_ft.data.leaks import content_hashes
from clue_ft.export import destination
from clue_ft.export import export as exporting
from clue_ft.inference.predict import RunPredictor
from clue_ft.results.dev import dev_examples
from clue_ft.results.finished import FinishedRun
from clue_ft.results.folder import RunFolder
from clue_ft.results.origin import find_origin, read_origin
from clue_ft.results.trust import Trust
from tests.corpus import HANZI, write
from tests.helpers import RELEASED
from tests.trees import make_run, snapshot


def fake_export(output, weights="weights"):
    """All that an export does to the disk, without a model."""
    destination.check_destination(Path(output))
    with destination.replacing(Path(output), Path("outputs")) as folder:
        for name in ("model.safetensors", "README.md", "predict.py", "templates/tools.jinja"):
            write(folder / name, weights)
        destination.seal(folder, {"format": "transformers", "kind": "multilabel", "threshold": 0.5})


@pytest.fixture(params=["renamed", "filled in place"])
def any_folder(request, monkeypatch):
    if request.param == "filled in place":
        monkeypatch.setattr(os.path, "ismount", lambda path: True)


CHANGES = {
    "README.md": lambda path: write(path, "my licence"),
    "model.safetensors": lambda path: write(path, "WEIGHTS"),
    "export.json": lambda path: write(path, path.read_text().replace("0.5", "0.7")),
    "templates/mine.jinja": lambda path: write(path, "mine"),
    ".git/HEAD": lambda path: write(path, "mine"),
    "logs": Path.mkdir,
    "predict.py": lambda path: (path.unlink(), path.symlink_to("README.md")),
}


@pytest.mark.parametrize("name", CHANGES)
def test_any_edit_or_addition_stops_the_next_export(name):
    fake_export("model")
    CHANGES[name](Path("model", name))
    before = snapshot()
    with pytest.raises(clue_ft.UserError, match=f"your changes: {name}"):
        fake_export("model", "new")
    assert snapshot() == before


def test_an_edit_made_meanwhile_and_an_export_without_checksums_stay(any_folder):
    fake_export("model")
    with pytest.raises(clue_ft.UserError, match="your changes"):  # noqa: SIM117
        with destination.replacing(Path("model"), Path("outputs")) as folder:
            write(folder / "README.md", "new")
            write(Path("model/README.md"), "mine")
    assert Path("model/README.md").read_text() == "mine"
    write(Path("old/export.json"), '{"format": "onnx", "kind": "span", "files": ["export.json"]}')
    with pytest.raises(clue_ft.UserError, match="without checksums"):
        fake_export("old")


def test_a_used_export_is_replaced_through_a_link(any_folder):
    Path("served").mkdir()
    Path("current").symlink_to("served")
    fake_export("served")
    write(Path("served/__pycache__/predict.cpython-311.pyc"), "")
    Path("served/README.md").unlink()
    fake_export("current", "new")
    assert Path("current").is_symlink()
    assert {path.read_text() for path in Path("served").rglob("*.jinja")} == {"new"}
    assert Path("served/model.safetensors").read_text() == "new"
    assert not list(Path().rglob(".*"))


def test_a_mount_point_is_never_renamed(monkeypatch):
    write(Path("disk/lost+found/17"), "the system's")
    monkeypatch.setattr(os.path, "ismount", lambda path: True)
    inode = Path("disk").stat().st_ino
    fake_export("disk")
    assert Path("disk").stat().st_ino == inode
    assert Path("disk/lost+found/17").exists()
    assert Path("disk/model.safetensors").exists()


def test_a_second_export_at_once_is_refused_and_harms_nothing():
    with destination.replacing(Path("model"), Path("outputs")) as folder:
        write(folder / "README.md", "first")
        with pytest.raises(clue_ft.UserError, match="Another export"):
            fake_export("model")
    assert Path("model/README.md").read_text() == "first"


KILLED = """
import os, sys
from pathlib import Path
from clue_ft.export.destination import replacing
with replacing(Path("place/model"), Path("outputs")) as folder:
    folder.mkdir()
    (folder / "model.safetensors").write_text("hidden")
    os.kill(os.getpid(), 9)
"""


def test_no_hidden_weights_outlast_a_kill():
    assert subprocess.run([sys.executable, "-c", KILLED], check=False).returncode == -signal.SIGKILL
    assert list(Path("place").glob(".*/model.safetensors"))
    fake_export("place/model")
    assert [path.name for path in Path("place").iterdir()] == ["model"]


def test_sigterm_tidies_up_at_once(monkeypatch):
    def terminated(folder, *_):
        write(folder / "model.safetensors", "hidden")
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(exporting, "_write", terminated)
    with pytest.raises(SystemExit, match="143"):
        clue_ft.load(make_run("outputs/run").path).export("place/model")
    assert not list(Path("place").iterdir())


def test_an_export_that_a_run_starts_from_stays():
    fake_export("start/model")
    write(Path("start/model/config.json"), "{}")
    destination.seal(Path("start/model"), {"format": "transformers", "kind": "span"})
    make_run("far/away/run", start="start")
    with pytest.raises(clue_ft.UserError, match="far/away/run starts from the weights"):
        fake_export("start/model", "new")


@pytest.fixture
def stored(data_dir):
    """A run of a release, with its data."""
    Path("data").symlink_to(data_dir)
    return make_run("outputs/run")


def nudge(run, size):
    """Make `model/` differ from what was scored, as when a layer is dropped, if only a little."""
    weights = load_file(file := run.model / "model.safetensors")
    weights["classifier.bias"] = weights["classifier.bias"] + np.float32([size, 0, -size])
    save_file(weights, file, {"format": "pt"})


def rewrite_result(run, **changes):
    write(run.result_file, json.dumps(run.result() | changes))


def test_a_model_that_is_not_the_scored_one_is_refused(stored, refusal):
    nudge(stored, 0.002)
    assert "is not the model that the run scored. On 11 examples" in refusal("export", "outputs", "--output=m")
    stored.scores_file("dev").unlink()
    assert "is not the model that the run scored. On 7 examples" in refusal("export", "outputs", "--output=m")
    Path("data").unlink()
    rewrite_result(stored, plugins={"methods.mine": "0" * 16})
    assert "--data-dir" in refusal("export", "outputs", "--output=m")
    assert not Path("m").exists()


def test_half_precision_explains_its_own_rounding_and_no_more(stored, cli, refusal):
    RunPredictor(stored, Trust(False, ""), precision="bf16")(dev_examples(FinishedRun(stored))).save(
        stored.scores_file("dev")
    )
    assert "more than rounding" in refusal("export", "outputs", "--output=m")
    rewrite_result(stored, precision="bf16")
    assert "the run, as scored in bf16" in cli("export", "outputs", "--output=m").out
    nudge(stored, 0.3)
    assert "more than rounding" in refusal("export", "outputs", "--output=m")


def test_a_stored_regression_gives_its_own_numbers_in_a_stock_pipeline(data_dir):
    folder = RunFolder(Path(shutil.copytree(RELEASED / "format1-regression", "run")))
    config = folder.config_file.read_text(encoding="utf-8")
    write(folder.config_file, config.replace("\nhead:\n", "\nhead:\n  center: 2000.0\n  scale: 50.0\n"))
    scores = Scores.load(folder.scores_file("dev"), folder.result()["data"]["dev"]["examples"])
    replace(scores, logits=scores.logits * 50 + 2000).save(folder.scores_file("dev"))
    run = clue_ft.load(folder.path)
    pipeline = transformers.pipeline("text-classification", str(run.export("model", data_dir=data_dir)))
    found = pipeline({"text": "我们", "text_pair": "他"})["score"]
    assert [found] == pytest.approx(run.predict([("我们", "他")]), abs=0.01)
    assert found > 1000


def test_an_export_names_its_run_and_holds_no_text_hash_or_path(finetune, checkpoint):
    draw = random.Random(0)
    texts = ["".join(draw.choices(HANZI, k=12)) for _ in range(30)]
    rows = "".join(f"{text},{row % 2}\n" for row, text in enumerate(texts))
    file = write(Path("alice/patients.csv"), f"text,label\n{rows}").absolute()
    base = Path(shutil.copytree(checkpoint("bert"), "alice/base"))
    inherited = {"_name_or_path": str(base.absolute()), "clue_ft_demonstrations": [[texts[0], "1"]]}
    write(base / "config.json", json.dumps(json.loads((base / "config.json").read_text()) | inherited))
    named = {
        key: str(base.absolute() / "vocab.txt") for key in ("name_or_path", "vocab_file", "special_tokens_map_file")
    }
    write(base / "tokenizer_config.json", json.dumps(named | {"tokenizer_file": str(base.absolute() / "gone.json")}))
    run = finetune("custom", "alice/base", data__train_file=file, output_dir="deep/in/alice")
    rewrite_result(RunFolder(run.path), warnings=[f"{file} has few rows."])
    clue_ft.load(run.path).export("shared")

    hashes = content_hashes([TextExample(0, text) for text in texts])
    secrets = [b"alice", str(Path.cwd()).encode(), *(number.tobytes() for number in hashes)]
    secrets += [form.encode() for text in texts for form in (text, json.dumps(text)[1:-1])]
    found = [
        (path.name, secret) for path, content in snapshot("shared").items() for secret in secrets if secret in content
    ]
    assert found == []

    origin = read_origin(Path("shared"))
    assert (origin.run, origin.weights) == (run.path.name, fingerprint(run.path / "model"))
    assert run.result["data"]["train"]["fingerprint"] in [split["fingerprint"] for split in origin.trained_on]
    renamed = run.path.rename(run.path.with_name("renamed"))
    assert find_origin(Path("shared"), Path("elsewhere")).path == renamed.resolve()


def test_a_prompts_own_examples_are_exported_only_on_request(finetune, checkpoint):
    rows = [{"text": HANZI[row : row + 5], "label": "我他"[row % 2]} for row in range(12)]
    run = finetune("custom", checkpoint("llama"), train_data=rows, head="likelihood", head__shots=1, train__epochs=0)
    with pytest.raises(clue_ft.UserError, match="add --demonstrations"):
        run.export("model")
    assert "holds the 1 training examples" in (run.export("model", demonstrations=True) / "README.md").read_text()


@pytest.mark.slow
def test_a_stored_run_without_traits_is_exported_by_those_of_its_head(module, data_dir, cli, refusal):
    released = RELEASED / "0a67884"
    module("released_ideas", (released / "released_ideas.py").read_text(encoding="utf-8"))
    shutil.copytree(released / "finished/ocnli-tiny-seed42-9507b0420a", "run")
    command = ["export", "run", "--output=model", "--trust-code", "--data-dir", data_dir]
    assert "Biased overrides `build`, `logits`" in refusal(*command)
    finished = cli(*command, "--format=onnx")
    assert re.search(r"ONNX Runtime +100.0%", finished.out), finished.err
