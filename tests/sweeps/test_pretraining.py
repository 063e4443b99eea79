import shutil
from pathlib import Path

import pytest
import safetensors.torch

import clue_ft
from clue_ft.sweeps.pretraining import step_of
from tests.corpus import write


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("checkpoint-1500", 1500),
        ("step500-tokens2B", 500),
        ("epoch=3-step=40", 40),
        ("iter_0000500", 500),
        ("v1.5-ckpt-2.5k", 2500),
        ("ckpt.300", 300),
        ("10main", 10),
        ("final", None),
    ],
)
def test_a_checkpoints_step_is_read_from_its_name(name, step):
    assert step_of(name) == step


@pytest.fixture
def save(checkpoint):
    """Saves a checkpoint of its own weights, as Trainer does when it has no tokenizer."""

    def call(name, shift):
        folder = Path("预训练, 1", name)
        write(folder / "config.json", (checkpoint("bert") / "config.json").read_text(encoding="utf-8"))
        tensors = safetensors.torch.load_file(checkpoint("bert") / "model.safetensors")
        safetensors.torch.save_file({k: v + shift for k, v in tensors.items()}, folder / "model.safetensors")
        return folder

    return call


def test_checkpoints_are_scored_in_step_order_once_and_plotted(cli, tiny, checkpoint, save):
    first, *_ = (save(f"checkpoint-{step}", step / 1e5) for step in (50, 1000, 200))
    save("final", 1)
    (first.parent / "checkpoint-2000").mkdir()
    words = ["checkpoints", first.parent, "task=afqmc,wsc", *(w for w in tiny if "model.path" not in w)]
    words.append(f"model.tokenizer={checkpoint('bert')}")
    finished = cli(*words)
    assert [line.split()[2] for line in finished.out.splitlines() if line.startswith("wsc with")] == [
        f"checkpoint-{step}," for step in (50, 200, 1000)
    ]
    assert "final: its name has no step" in finished.err
    assert "checkpoint-2000: it has no model yet" in finished.err
    assert Path("outputs/checkpoints.png").read_bytes().startswith(b"\x89PNG")

    shutil.rmtree(first)
    save("checkpoint-2000", 0.02)
    assert "6 jobs: 4 finished, 2 new." in cli("plan", *words).out
    assert cli(*words, "--output", "steps.csv", "--plot", "steps.pdf").err.count("finished already") == 4
    rows = [line.split(",") for line in Path("steps.csv").read_text(encoding="utf-8-sig").splitlines()]
    assert [row[0] for row in rows] == ["step", "50", "200", "1000", "2000"]
    runs = clue_ft.runs().set_index(["task", "model"])
    assert float(rows[1][1]) == pytest.approx(runs.score["afqmc", "checkpoint-50"], abs=1e-3)
    assert Path("steps.pdf").read_bytes().startswith(b"%PDF")


def test_a_borrowed_tokenizer_counts_as_the_checkpoints_own_and_stays_with_the_run(train, refusal, tiny, checkpoint):
    whole = shutil.copytree(checkpoint("bert"), Path("whole/bert"))
    bare = shutil.copytree(whole, Path("bare/bert"), ignore=shutil.ignore_patterns("*token*", "vocab*"))
    assert "model.tokenizer" in refusal("task=tnews", *tiny, f"model.path={bare}")
    assert "not a folder" in refusal("task=tnews", *tiny, f"model.path={bare}", "model.tokenizer=./no/such/place")
    staged = ["train.transfer=wsc", "per_task.wsc.train.max_steps=1"]
    run = train("tnews", f"model.path={bare}", f"model.tokenizer={whole}", *staged)
    assert run.path == train("tnews", *staged).path
    plain = train("tnews", f"model.path={bare}", f"model.tokenizer={whole}")
    shutil.rmtree(whole)
    assert len(clue_ft.load(plain.path).predict(["我们"])) == 1
