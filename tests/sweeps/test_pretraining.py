import shutil
from pathlib import Path

import pytest
import safetensors.torch

import clue_ft
from clue_ft.sweeps.lineage import Lineage
from clue_ft.sweeps.steps import read_steps
from clue_ft.utils.errors import UserError
from tests.corpus import write


@pytest.mark.parametrize(
    "steps",
    [
        {"checkpoint-1500": 1500, "final": None},
        {"step500-tokens2B": 500},
        {"epoch=3-step=40": 40},
        {"iter_0000500": 500},
        {"v1.5-ckpt-2.5k": 2500},
        {"ckpt.300": 300},
        {"10main": 10},
        {"ckpt-1000-loss2.31": 1000, "ckpt-2000-loss1.07": 2000, "ckpt-3000-val_loss=1": 3000},
        {"model_700_acc_91": 700, "800-0.93": 800},
        {"bert-12L-768-500": 500, "bert-12L-768-1000": 1000},
        {"2000steps-epoch3": 2000, "3k_steps_run7": 3000, "global_step9": 9},
        {"checkpoint-1,500": 1500, "checkpoint-2e3": 2000, "2024-05-17-ckpt-2500": 2500},
    ],
)
def test_a_checkpoints_step_is_read_from_its_name(steps):
    assert read_steps(list(steps)) == list(steps.values())


@pytest.mark.parametrize(
    "names", [["checkpoint-1-500", "checkpoint-2-1000"], ["best-loss2.31"], ["epoch-3"], ["2024-05-17"], ["m-12-500"]]
)
def test_a_name_that_leaves_the_step_open_is_refused(names):
    with pytest.raises(UserError, match=f"Cannot tell the step of pretraining from {names[0]}"):
        read_steps(names)


@pytest.mark.parametrize(
    ("history", "curve"),
    [
        ("1a 2a | 2a 3a | 3a 4a", "1a 2a 3a 4a"),  # the trainer keeps the last two
        ("1a 9a | 1b", "1b"),
        ("1a 2a | 5b", "5b"),
        ("1a 5a | 1b | 1b 6b | 6b 7b", "1b 6b 7b"),
        ("1a 2a 3a | 1b 2a 3a | 1b 2a 3a", "1b"),  # begun again over the old one
        ("1a 2a 3a | 1a 2b 3a | 2b 3b", "1a 2b 3b"),  # resumed from the first
        ("1a 2a 3a | 1a 4b", "1a 4b"),
        ("1a 2a | 1b | 1a 2a", "1a 2a"),  # put back
    ],
)
def test_a_curve_holds_one_pretraining(history, curve):
    for held in history.split("|"):
        lineage = Lineage(Path("pretraining"), Path("outputs"))
        lineage.observe({int(word[0]): word for word in held.split()})
        lineage.save()
    assert sorted(seen.weights for seen in lineage.curve().values()) == curve.split()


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


def test_a_discarded_pretrainings_steps_are_left_out_unless_the_user_vouches(cli, tiny, checkpoint, save):
    def steps(*more):
        settings = [*(w for w in tiny if "model.path" not in w), f"model.tokenizer={checkpoint('bert')}"]
        out = cli("checkpoints", folder, "task=wsc", "train.max_steps=1", *settings, "--output", "steps.csv", *more).out
        rows = Path("steps.csv").read_text(encoding="utf-8-sig").splitlines()[1:]
        return [int(row.partition(",")[0]) for row in rows], out

    folder = save("checkpoint-90", 0.01).parent
    assert steps()[0] == [90]
    shutil.rmtree(folder)
    shutil.rmtree("outputs/.checkpoints")  # as if an earlier release had made the run
    save("checkpoint-100", 0.02)
    found, out = steps()
    assert found == [100]
    assert "earlier pretraining in this folder: 90. If they are of this one, add --same-pretraining" in out
    assert steps("--same-pretraining")[0] == [90, 100]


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
