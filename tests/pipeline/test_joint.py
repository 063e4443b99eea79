"""`train.auxiliary`, and `train.transfer` with several tasks."""

import random
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import clue_ft
from clue_ft.config.overrides import as_overrides
from clue_ft.results.folder import RunFolder, find_runs
from clue_ft.sweeps.plan import plan
from clue_ft.training.trainer import Trainer
from tests.checkpoints import FAMILIES
from tests.corpus import HANZI, write
from tests.helpers import ROOT, finish, json_lines, logged, run_of, weights
from tests.training.test_distributed import assert_same_as_one_process
from tests.training.test_recovery import outcome, terminate_at

EVERY_HEAD = "train.auxiliary=[c3,chid,cluener,cmrc,stsb,fewclue/tnews]"


@pytest.fixture
def trainers(monkeypatch):
    """Each trainer that is made."""
    made, fit = [], Trainer.fit
    monkeypatch.setattr(Trainer, "fit", lambda self: made.append(self) or fit(self))
    return made


def reviews(name="reviews.csv", rows=40, seed=0):
    """The label is the text's first character."""
    draw = random.Random(seed)
    texts = [HANZI[row % 2] * 2 + "".join(draw.choices(HANZI[10:], k=6)) for row in range(rows)]
    return write(Path(name), "text,label\n" + "".join(f"{text},{'好坏'[row % 2]}\n" for row, text in enumerate(texts)))


def losses(run, task):
    return [entry["loss"] for entry in json_lines(run.metrics_file) if entry.get("task") == task]


def test_any_mix_of_heads_trains_one_encoder_and_leaves_a_run_of_one_task(cli, train, trainers):
    run = train("tnews", EVERY_HEAD, "train.epochs=2")
    (trainer,), result = trainers, run.result()
    assert len({id(task.loaded.model.backbone.model.base_model.encoder) for task in trainer.tasks}) == 1
    assert sum("word_embeddings" in name for name in trainer.weights.parameters) == 1
    assert all(task.loaded.model.backbone.unpadded for task in trainer.tasks)

    drawn = Counter(logged(run, "task"))
    assert drawn == logged(run, "drawn")[-1] == {task.name: 2 * task.sampler.per_epoch for task in trainer.tasks}
    assert {name: other["updates"] for name, other in result["auxiliary"].items()} | {"tnews": drawn["tnews"]} == drawn
    at_best = next(e for e in json_lines(run.metrics_file) if "auxiliary" in e and e["step"] == result["best_step"])
    assert {name: other["dev"] for name, other in result["auxiliary"].items()} == at_best["auxiliary"]
    assert result["auxiliary"]["cmrc"]["score"] == at_best["auxiliary"]["cmrc"]["em"]

    alone = train("tnews", "output_dir=alone")
    assert len(weights(run)) == len(weights(alone))
    assert cli("export", run.path, "--output", "exported").status == 0
    assert "auxiliary task cmrc" in Path("exported/README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("family", [*FAMILIES, "qwen2"])
@pytest.mark.parametrize("lora", [0, 2])
def test_a_helper_has_every_weight_of_the_runs_encoder_but_the_pooler(finetune, checkpoint, family, lora):
    class Look(clue_ft.Method):
        def after_step(self, state):
            self.weights = {
                n: id(w) for n, w in state.backbone.model.base_model.named_parameters() if "pooler" not in n
            }

    own, helper = Look(), Look()
    keys = {"train.auxiliary": ["afqmc"], "per_task.afqmc.methods.look": helper, "train.lora": lora}
    finetune("cmrc", checkpoint(family), methods={"look": own}, train__max_steps=3, data__limit_test=0, **keys)
    assert own.weights == helper.weights


def test_the_helper_is_learnt_and_its_knowledge_reaches_the_saved_encoder(train):
    helped = ["train.auxiliary=[reviews]", f"per_task.reviews.data.train_file={reviews(rows=200)}", "train.epochs=3"]
    run = train("afqmc", *helped, "train.lr=1e-2", "train.eval_every=999")
    assert run.result()["auxiliary"]["reviews"]["score"] == 100
    idle = train("afqmc", *helped, "train.lr=1e-2", "train.eval_every=999", "train.task_weights={reviews:0}")
    assert set(losses(idle, "reviews")) == {0}
    assert idle.result()["auxiliary"]["reviews"]["score"] < 100
    assert weights(idle) != weights(run)


def test_weights_scale_a_tasks_loss_and_temperature_evens_the_draws(train):
    still = ["train.auxiliary=[reviews]", f"per_task.reviews.data.train_file={reviews(rows=400)}", "train.lr=0"]
    plain, weighted = train("ocnli", *still), train("ocnli", *still, "train.task_weights.reviews=0.25")
    assert losses(weighted, "reviews") == pytest.approx([loss / 4 for loss in losses(plain, "reviews")])
    assert losses(weighted, "ocnli") == losses(plain, "ocnli")
    assert logged(plain, "drawn") == [{"ocnli": 3, "reviews": 45}]
    assert logged(train("ocnli", *still, "train.task_temperature=2"), "drawn") == [{"ocnli": 3, "reviews": 12}]
    assert logged(train("ocnli", *still, "per_task.reviews.train.batch_size=40"), "drawn")[0]["reviews"] == 9


def test_the_own_task_sees_the_batches_that_it_would_see_alone(train):
    still = ["train.lr=0", "model.dropout=0", "train.epochs=2"]
    assert losses(train("ocnli", *still, "train.auxiliary=[c3]"), "ocnli") == logged(train("ocnli", *still), "loss")


METHODS = ["train.fgm=0.1", "train.ema=0.5", "train.lora=2", "train.head_lr=1e-2", "per_task.cmrc.train.rdrop=1"]


@pytest.mark.parametrize("methods", [[], METHODS])
def test_a_joint_run_resumes_bit_for_bit(cli, train, tiny, monkeypatch, methods):
    recipe = ["train.auxiliary=[cmrc,stsb]", "train.epochs=2", "train.eval_every=5", *methods]
    unbroken = train("ocnli", *recipe, "output_dir=unbroken")
    for updates in (2, 8):
        with monkeypatch.context() as patch:
            terminate_at(patch, updates)
            assert "Stopped" in cli("task=ocnli", *tiny, *recipe).err
    resumed = train("ocnli", *recipe)
    assert outcome(resumed) == outcome(unbroken)
    assert resumed.result()["auxiliary"] == unbroken.result()["auxiliary"]


def test_two_processes_give_one_processs_losses(cli, start, tiny):
    words = ["task=ocnli", *tiny, "model.dropout=0", "train.batch_size=7", "train.auxiliary=[cmrc,c3]", "train.fgm=0.1"]
    finish(start("clue_ft", *words, "train.processes=2"))
    assert_same_as_one_process(cli, words, runs=1)


def test_methods_on_batches_belong_to_a_task_and_those_on_weights_to_the_run(finetune, trainers):
    class Spy(clue_ft.Method):
        def __init__(self):
            self.batches, self.steps = Counter(), Counter()

        def compute_loss(self, inner, batch, state):
            self.batches[type(state.head).__name__] += 1
            return inner(batch)

        def after_step(self, state):
            self.steps[state.task] += 1

    own, helpers = Spy(), Spy()
    keys = {"train.auxiliary": ["stsb"], "per_task.stsb.methods.spy": helpers, "train.head_lr": 0.5, "train.freeze": 1}
    run = finetune("ocnli", methods={"spy": own}, **keys)
    assert (set(own.batches), set(helpers.batches)) == ({"ClassificationHead"}, {"RegressionHead"})
    assert own.steps == helpers.steps == logged(RunFolder(run.path), "drawn")[-1]
    classifier = trainers[0].tasks[1].loaded.model.module.classifier.weight
    (group,) = (g for g in trainers[0].optimizer.inner.param_groups if any(p is classifier for p in g["params"]))
    assert group["initial_lr"] == 0.5


def test_a_users_head_and_a_dataframe_serve_a_helper(cli, tiny, finetune, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    finished = cli("task=ocnli", *tiny, "train.auxiliary=[stsb]", "per_task.stsb.head._target_=cosent.CoSENT")
    assert run_of(finished).result()["auxiliary"]["stsb"]["head"] == "cosent.CoSENT"
    assert "each batch goes through whole" in finished.err
    assert cli("predict", run_of(finished).path).status == 0  # which needs no trust, since that head is not loaded
    keys = {"train.auxiliary": ["mine"], "per_task.mine.data.train_file": pd.read_csv(reviews())}
    assert RunFolder(finetune("ocnli", **keys).path).result()["auxiliary"]["mine"]["data"]["train"]["examples"] == 36


def test_pretrained_heads_mix_with_new_ones(train, pretrained, trainers):
    helpers = ["train.auxiliary=[afqmc,tnews]", "per_task.tnews.head=mlm", "per_task.afqmc.head.pooling=mean"]
    run = train("chid", f"model.path={pretrained}", "head=cloze", *helpers)
    assert run.result()["auxiliary"]["tnews"]["score"] is None
    own, _, masked = (task.loaded.model.module for task in trainers[0].tasks)
    assert masked.get_output_embeddings().weight is own.get_input_embeddings().weight


def test_the_name_covers_each_helpers_data_and_settings_and_nothing_else(train):
    def name(*words, file="reviews.csv", tasks="[reviews,afqmc]"):
        own = f"per_task.reviews.data.train_file={file}"
        return train("ocnli", "train.epochs=0", f"train.auxiliary={tasks}", own, *words).path.name

    reviews(), reviews("copy.csv"), reviews("other.csv", seed=1)
    first = name()
    assert {name(file="copy.csv"), name(tasks="[afqmc,reviews]"), name("train.task_weights={afqmc:1}")} == {first}
    assert name("per_task.afqmc.train.lr=1") == first
    changes = ["data.max_length=9", "data.limit_train=5", "head.pooling=max", "train.fgm=1", "train.batch_size=32"]
    others = [name(f"per_task.afqmc.{change}") for change in changes]
    others += [name(file="other.csv"), name(tasks="[reviews]"), name("train.task_temperature=3")]
    assert len({first, *others}) == 1 + len(others)


def test_a_helper_that_holds_the_dev_set_is_a_leak(train):
    own = [f"data.train_file={reviews()}", f"data.dev_file={reviews('dev.csv', seed=1)}"]
    run = train("custom", *own, "train.auxiliary=[more]", "per_task.more.data.train_file=dev.csv")
    assert run.result()["dev_in_train"]["examples"] == 36
    assert run.result()["dev_in_train"]["leaked"]
    later = train("custom", *own, f"model.path={run.path}")
    assert later.result()["dev_in_train"]["examples"] == 36
    reverse = train("custom", *own, "train.auxiliary=[more]", "per_task.more.data.train_file=reviews.csv")
    assert reverse.result()["auxiliary"]["more"]["dev_in_train"]["leaked"]


def test_reports_give_a_joint_run_its_own_row_and_fewclue_its_rule(cli, tiny):
    assert cli("task=fewclue/tnews", *tiny, "seed=1,2").status == 0
    assert "forbids" not in cli("report", "outputs", "--board", "fewclue").out
    assert cli("task=fewclue/tnews", *tiny, "seed=1,2", "train.auxiliary=[tnews]").status == 0
    report = cli("report", "outputs", "--board", "fewclue").out
    assert [line.count("(2)") for line in report.splitlines() if line.lstrip("| ").startswith("bert ")] == [1] * 4
    assert "bert with tnews" in report
    assert "forbids outside data" in report
    (joint, _) = (run.path for run in find_runs([Path("outputs")]) if run.result()["auxiliary"])
    assert "forbids outside data" in cli("submit", joint, "--board", "fewclue", "--unofficial").out


def test_a_joint_first_stage_is_shared_by_every_seed_and_task(cli, tiny):
    stage = ["train.transfer=[afqmc,tnews,reviews]", f"per_task.reviews.data.train_file={reviews()}"]
    assert cli("task=tnews,c3", "seed=1,2", *tiny, *stage, "train.task_weights={tnews:2}").status == 0
    first, *rest = find_runs([Path("outputs")])
    assert (first.result()["task"], list(first.result()["auxiliary"])) == ("afqmc", ["reviews", "tnews"])
    assert first.config().train.task_weights == {"tnews": 2}
    assert len(rest) == 4
    assert {(run.result()["model"], run.config().model.path) for run in rest} == {
        ("bert+afqmc+tnews+reviews", str(first.path.absolute()))
    }


def test_an_arm_without_helpers_is_the_plain_run_and_says_so(cli, train, tiny):
    finished = cli("task=ocnli", *tiny, "train.task_temperature=2", "train.task_weights={afqmc:3}")
    assert "is not used" in finished.err
    assert run_of(finished).path == train("ocnli").path


def test_a_helper_keeps_the_name_that_the_run_gives_it(train):
    run = train("ocnli", "train.auxiliary=[afqmc]", "per_task.afqmc.task.name=other")
    assert run.result()["auxiliary"]["afqmc"]["updates"] == logged(run, "task").count("afqmc") > 0


def test_other_tasks_are_remembered_through_teachers_and_starting_weights(train):
    joint = train("fewclue/tnews", "train.auxiliary=[afqmc]", "train.transfer=c3")
    student = train("fewclue/tnews", f"train.teacher={joint.path}")
    assert train("fewclue/tnews", f"model.path={student.path}").result()["other_tasks"] == ["afqmc", "c3"]


def test_a_list_of_one_first_task_is_that_task(train):
    assert train("ocnli", "train.transfer=[afqmc]").path == train("ocnli", "train.transfer=afqmc").path


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train.auxiliary=[ocnli]", "cannot help itself"),
        ("train.auxiliary=[afqmc,afqmc]", "each once"),
        ("train.auxiliary=[afqmx]", "Did you mean afqmc?"),
        ("train.auxiliary=[custom]", "per_task.NAME.data.train_file=FILE"),
        ("train.auxiliary=[a] per_task.a.data.train_file=gone.csv", "The auxiliary task a"),
        ("train.auxiliary=[afqmc] per_task.afqmc.data.limit_train=0", "no data"),
        ("train.auxiliary=[afqmc] data.limit_train=0", "cannot be 0"),
        ("train.auxiliary=[afqmc] per_task.afqmc.head=likelihood", "The auxiliary task afqmc"),
        ("train.auxiliary=[afqmc] per_task.afqmc.head=span", "cannot do afqmc"),
        ("train.auxiliary=[afqmc] train.task_weights={tnews:2}", "names tnews"),
        ("train.auxiliary=[afqmc] train.task_weights={afqmc:-1}", "above 0"),
        ("train.auxiliary=[afqmc] train.task_temperature=0", "out of range"),
        ("train.auxiliary=[afqmc] train.shard=true", "train.shard"),
        ("train.task_weights=0.5", "names no task"),
        ("task=custom data.train_file=a.csv train.transfer=custom per_task.custom.data.train_file=a.csv", "own file"),
        ("train.transfer=[afqmc,c3] per_task.c3.head=span", "cannot do c3"),
    ],
)
def test_a_fault_is_refused_before_any_run_begins(refusal, tiny, words, message):
    reviews("a.csv")
    assert message in refusal("task=ocnli", *tiny, *words.split())
    assert not list(Path().glob("outputs/*-seed*"))


def test_a_helpers_head_may_not_change_the_shared_encoder(finetune):
    class Frozen(clue_ft.ClassificationHead):
        def build(self, backbone):
            model = super().build(backbone)
            model.base_model.requires_grad_(False)
            return model

    with pytest.raises(clue_ft.UserError, match="all tasks share"):
        finetune("ocnli", **{"train.auxiliary": ["afqmc"], "per_task.afqmc.head": Frozen})


def test_plan_counts_the_helpers_tokens(train, tiny):
    words = ["train.auxiliary=[cmrc]", "train.epochs=2"]
    (planned,) = plan(as_overrides(["task=ocnli", *tiny, *words]))
    assert planned.folder.path.name == train("ocnli", *words).path.name
    alone = plan(as_overrides(["task=ocnli", *tiny, "train.epochs=2"]))[0]
    assert planned.cost.tokens > 2 * alone.cost.tokens
