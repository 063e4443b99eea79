"""A user's components keep what the library promises: fast paths, processes, resuming, sweeps, reports and zips."""

import json
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import clue_ft
from clue_ft.methods.base import HOOKS
from clue_ft.results.folder import RunFolder, find_runs
from tests.corpus import write
from tests.helpers import ROOT, finish, logged, members, prediction_files, weights
from tests.pipeline import ideas
from tests.training.test_distributed import EXACT, assert_same_as_one_process, free_port
from tests.training.test_recovery import RECIPE, kill, outcome, terminate_at


def own(key, name, **arguments):
    target = name if "." in name else f"{ideas.__name__}.{name}"
    return [f"{key}._target_={target}", *(f"{key}.{argument}={value}" for argument, value in arguments.items())]


EVERYTHING = [
    *own("head.module", "Mean"),
    *own("loss", "Tempered"),
    *own("optimizer", "torch.optim.SGD", momentum=0.9),
    *own("metrics.agreement", "agreement"),
    *own("methods.doubling", "Doubling"),
    *own("methods.unfreezing", "Unfreezing"),
    *own("methods.restless", "Restless"),
]
BY_TASK = {
    "tnews": EVERYTHING,
    "ocnli": own("head", "LayerMix"),
    "afqmc": own("head", "FromScratch"),
    "c3": [*own("head.module", "Mean"), *own("loss", "examples.focal_loss.focal_loss"), "train.fgm=0.1"],
    "cmrc": [*own("head.module", "EachToken"), *own("loss", "cross_entropy", reduction="mean")],
    "cluener": [*own("head", "examples.crf.CRFHead", gain=1), *own("methods.doubling", "Doubling")],
}


def losses(run):
    return pytest.approx(logged(run, "loss"), abs=1e-5)


@pytest.mark.parametrize("task", ["tnews", "c3", "chid", "cmrc", "cluener", "stsb"])
def test_the_heads_own_loss_as_a_plug_in_changes_nothing(train, task):
    plain = train(task)
    if task == "stsb":
        assert logged(train(task, *own("loss", "squared_error")), "loss") == losses(plain)
    else:
        assert logged(train(task, *own("loss", "cross_entropy")), "loss") == losses(plain)
        assert logged(train(task, *own("loss", "torch.nn.CrossEntropyLoss")), "loss") == losses(plain)


def test_adamw_as_a_plug_in_is_the_default_optimizer(train):
    recipe = ["train.epochs=3", "train.max_grad_norm=0.05"]
    assert logged(train("tnews", *recipe, *own("optimizer", "torch.optim.AdamW")), "loss") == losses(
        train("tnews", *recipe)
    )


@pytest.mark.parametrize("task", BY_TASK)
def test_padding_and_micro_batches_change_nothing_and_the_saved_model_is_whole(cli, train, task):
    fast = train(task, *EXACT, *BY_TASK[task])
    padded = train(task, *EXACT, *BY_TASK[task], "train.unpad=false", "train.max_tokens=50")
    assert (fast.result()["unpadded"], padded.result()["unpadded"]) == (True, False)
    assert logged(padded, "loss") == losses(fast)
    assert prediction_files(padded) == prediction_files(fast)
    (file,) = (file for file in fast.path.glob("scores/*") if file.stem != "dev")
    before = np.load(file)["logits"]
    file.unlink()
    assert cli("predict", fast.path, "--trust-code").status == 0
    assert np.load(file)["logits"] == pytest.approx(before, abs=1e-5)


@pytest.mark.slow
def test_two_processes_equal_one(start, cli, tiny):
    words = [f"task={','.join(BY_TASK)}", *tiny, *EXACT, "train.batch_size=7"]
    words += [f"per_task.{task}.{word}" for task, settings in BY_TASK.items() for word in settings]
    torchrun = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    finish(start(*torchrun, f"--master-port={free_port()}", "-m", "clue_ft", *words, PYTHONPATH=str(ROOT)))
    assert_same_as_one_process(cli, words, runs=len(BY_TASK))


def whole_outcome(run):
    return outcome(run), {k: v.tolist() for k, v in load_file(run.model / "head.safetensors").items()}


@pytest.mark.parametrize("update", [1, 7])
def test_a_stopped_run_resumes_bit_for_bit(cli, train, tiny, monkeypatch, update):
    words = [*RECIPE, *EVERYTHING, "head.module.normed=true", "train.ema=0.9", "train.schedule=cosine"]
    unbroken = train("ocnli", *words, "output_dir=unbroken")
    terminate_at(monkeypatch, update)
    assert cli("task=ocnli", *tiny, *words).status == 143
    assert whole_outcome(train("ocnli", *words)) == whole_outcome(unbroken)
    assert logged(unbroken, "seen") == [1, 2, 3]


@pytest.mark.slow
def test_a_killed_run_resumes_bit_for_bit(train, tiny):
    words = [*RECIPE, *EVERYTHING, "optimizer._target_=torch.optim.RMSprop"]
    kill(["task=ocnli", *tiny, *words], writes=7)
    assert not list(Path("outputs").rglob("result.json"))
    assert whole_outcome(train("ocnli", *words)) == whole_outcome(train("ocnli", *words, "output_dir=unbroken"))


def test_hooks_run_in_their_documented_order_and_watching_changes_nothing(train):
    run = train("tnews", *own("methods.witness", "Witness"))
    assert [hook for hook, _, _ in logged(run, "hook")] == [h for h in HOOKS if not re.search("state_dict|sample", h)]
    assert [step for _, step, _ in logged(run, "hook")] == [0] * 7 + [1, 3, 3, 3]
    assert [known for _, _, known in logged(run, "hook")] == [False] * 2 + [True] * 9
    assert weights(run) == weights(train("tnews"))


def test_a_schedule_and_a_callback_set_the_rate(train):
    assert logged(train("tnews", *own("schedule", "halving")), "lr") == [3e-3, 1.5e-3, 7.5e-4]
    run = train("tnews", "train.schedule=constant", "train.eval_every=1", *own("methods.restless", "Restless"))
    assert logged(run, "lr") == [3e-3, 1.5e-3, 7.5e-4]


@pytest.mark.parametrize("task", ["tnews", "c3", "cmrc", "cluener"])
def test_a_metric_gets_answers_as_predict_gives_them(finetune, task):
    run = finetune(task, metrics={"same": partial(ideas.agreement, scale=100)}, train__epochs=10, train__lr=1e-2)
    dev = run.dev()
    assert 0 < run.result["dev"]["same"] == pytest.approx(100 * (dev.mark == 1).mean())


def test_a_metric_selects_the_checkpoint(finetune):
    def worst(predictions, references):
        return -ideas.agreement(predictions, references)

    run = finetune("tnews", metrics={"worst": worst}, task__metric="worst", train__epochs=8, train__lr=1e-2)
    scores = [dev["worst"] for dev in logged(RunFolder(run.path), "dev")]
    assert run.score == max(scores) > scores[-1]


def test_a_sweep_over_a_components_keys_is_reported_and_packed(cli, tiny):
    words = ["task=wsc", *tiny, "seed=1,2"]
    assert cli(*words, "variant=plain", "loss._target_=null").status == 0
    assert cli(*words, "variant=focal", *own("+loss", "examples.focal_loss.focal_loss", gamma="1,2")).status == 0
    frame = clue_ft.runs()
    assert sorted(zip(frame.variant, frame["loss.gamma"].fillna(0), strict=True)) == sorted(
        [("plain", 0), ("focal", 1), ("focal", 2)] * 2
    )
    assert all(variant in Path(path).name for variant, path in zip(frame.variant, frame.path, strict=True))
    assert cli("report", "outputs", "--output=table.csv").status == 0
    header, *rows = Path("table.csv").read_text(encoding="utf-8-sig").splitlines()
    column = header.split(",").index("variant")
    assert {"plain", "focal"} <= {row.split(",")[column] for row in rows}
    configs = cli("report", "outputs", "--configs").out
    assert "loss.gamma=2" in configs
    assert "null" not in configs
    assert cli("submit", "outputs", "--select=ensemble", "--unofficial").status == 0
    assert list(members()) == ["cluewsc11_predict.json"]


def test_tune_searches_a_components_key(cli, tiny):
    focal = own("loss", "examples.focal_loss.focal_loss", gamma="interval(0.5,3)")
    finished = cli("tune", "task=wsc", *tiny, *focal, "tune.trials=2")
    assert finished.status == 0, finished.err
    assert len({run.config().loss["gamma"] for run in find_runs([Path("outputs")])}) == 2


def test_yaml_the_command_line_and_finetune_name_the_same_run(train, finetune):
    focal = "examples.focal_loss.focal_loss"
    write(Path("my/experiment/focal.yaml"), f"# @package _global_\nloss:\n  _target_: {focal}\n  gamma: 1\n")
    expected = train("tnews", *own("loss", focal, gamma=1)).path
    assert train("tnews", "--config-dir=my", "experiment=focal").path == expected
    assert train("tnews", f"loss={{_target_:{focal},gamma:1}}").path == expected
    assert finetune("tnews", loss={"_target_": focal, "gamma": 1}).path.resolve() == expected
    assert train("tnews", "--config-dir=my", "experiment=focal", "loss=null").path == train("tnews").path


def test_a_first_stage_gets_none_of_the_components(train, pretrained):
    words = [f"model.path={pretrained}", "train.tapt=1"]
    train("tnews", *words)
    train("tnews", *words, *EVERYTHING, "variant=mine", "task.metric=agreement", "train.freeze=1")
    assert len(find_runs([Path("outputs")])) == 3


class WithoutGames(clue_ft.ClassificationHead):
    @staticmethod
    def can_learn(example):
        return example.label != "116"


def test_a_users_head_chooses_the_examples_that_it_learns(finetune):
    run = finetune("tnews", head=WithoutGames, train={"epochs": 1, "batch_size": 1, "log_every": 1})
    assert len(logged(RunFolder(run.path), "loss")) == 22 - 7


SCRIPT = """
import json, sys
from functools import partial
import torch, clue_ft

GAMMA = 2

def focal(logits, targets):
    losses = torch.nn.functional.cross_entropy(logits, targets, reduction="none")
    return (1 - (-losses).exp()) ** GAMMA * losses

class First(torch.nn.Linear):
    def forward(self, hidden, mask):
        return super().forward(hidden[:, 0])

class Count(clue_ft.Method):
    count = 0
    def after_step(self, state):
        self.count += 1
        state.log("count", self.count)

runs = [
    clue_ft.finetune(
        "tnews", loss=focal, head__module=First, methods={"count": Count()}, metrics={"one": lambda p, r: 1},
        optimizer=partial(torch.optim.SGD, momentum=0.9), train__processes=count, output_dir=f"by{count}",
        **json.loads(sys.argv[1]),
    )
    for count in (2, 1)
]
assert runs[0].predict(["我们"]) == runs[1].predict(["我们"])
"""


@pytest.mark.slow
def test_what_a_script_defines_trains_in_two_processes(start, checkpoint, data_dir):
    write(Path("script.py"), SCRIPT)
    settings = {
        "model.path": str(checkpoint("bert")),
        "data.dir": str(data_dir),
        "model.dropout": 0,
        "train.log_every": 1,
    }
    finish(start("script", json.dumps(settings | {"train.batch_size": 8, "train.lr": 0.1, "data.max_length": 40})))
    two, one = RunFolder.open(Path("by2")), RunFolder.open(Path("by1"))
    assert (two.path.name, two.result()["processes"]) == (one.path.name, 2)
    assert logged(two, "loss") == losses(one)
    assert logged(two, "count") == list(range(1, 10))
    with pytest.raises(clue_ft.UserError, match="from a script or a notebook"):
        clue_ft.load(two.path, trust_code=True).predict(["我"])


def test_an_optimizers_own_weight_decay_wins(finetune):
    class Look(clue_ft.Method):
        def finish(self, state):
            state.log("decay", sorted(group["weight_decay"] for group in state.optimizer.param_groups))

    for optimizer, expected in [(torch.optim.SGD, 0.01), (partial(torch.optim.SGD, weight_decay=0.3), 0.3)]:
        run = finetune("tnews", optimizer=optimizer, methods={"look": Look()})
        assert logged(RunFolder(run.path), "decay") == [[0, expected]]


class Probe(clue_ft.Method):
    """Logs what `look(run, batch, state)` returns, where `run(**changed_inputs)` gives the logits."""

    def __init__(self, look):
        self.look = look

    def compute_loss(self, inner, batch, state):
        state.log("seen", self.look(lambda **more: inner(batch | {"inputs": batch["inputs"] | more})[1], batch, state))
        return inner(batch)


def with_a_mask(run, batch, state):
    mask = batch["inputs"]["attention_mask"].clone()
    mask[..., 1:3] = 0
    return run(attention_mask=mask)[:, :2]


def through_a_hook(name, run, batch, state):
    seen = []
    with state.backbone.model.get_submodule(name).register_forward_hook(lambda _, __, output: seen.append(output)):
        run()
    return (seen[0] if torch.is_tensor(seen[0]) else seen[0][0])[batch["token_mask"]][:, 0]


def through_another_model(run, batch, state):
    other = type(state.backbone.model.base_model).from_pretrained(state.backbone.config.name_or_path)
    return other(**batch["inputs"])[0][:, 0, 0]


@pytest.mark.parametrize(
    ("task", "look"),
    [
        ("tnews", with_a_mask),
        ("c3", with_a_mask),
        ("tnews", partial(through_a_hook, "bert")),
        ("tnews", partial(through_a_hook, "bert.encoder.layer.1")),
        ("tnews", through_another_model),
    ],
)
def test_a_method_sees_the_same_model_with_and_without_padding(finetune, task, look):
    settings = {"methods": {"probe": Probe(look)}, "model__dropout": 0, "train__max_steps": 1}
    fast, padded = (logged(RunFolder(finetune(task, train__unpad=on, **settings).path), "seen") for on in (True, False))
    np.testing.assert_allclose(fast, padded, atol=1e-5)


def test_an_unchanged_mask_keeps_the_padding_free_path(train, monkeypatch):
    monkeypatch.setattr("transformers.models.bert.modeling_bert.BertLayer.forward", None)
    monkeypatch.setattr("clue_ft.backbones.encoder.Encoder._unpadded_problem", lambda *_: None)
    for task in ("tnews", "c3"):
        assert train(task, *own("methods.twice", "examples.consistency.Consistency")).finished


def test_the_models_own_initializer_reinitializes(finetune):
    class Fresh(clue_ft.Method):
        def setup(self, state):
            layer = state.model.bert.encoder.layer[-1]
            before = layer.output.dense.weight.clone()
            state.model.init_weights()  # which must still spare what was loaded
            state.log("changed", not torch.equal(before, layer.output.dense.weight))
            layer.apply(state.model._init_weights)
            state.log("changed", not torch.equal(before, layer.output.dense.weight))

    run = RunFolder(finetune("tnews", methods={"fresh": Fresh}).path)
    assert logged(run, "changed") == [False, True]
    assert len({file.stat().st_mode for file in run.model.iterdir()}) == 1
