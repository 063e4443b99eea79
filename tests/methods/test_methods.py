"""Each method against its definition, and all of them together against the things that must change nothing."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from safetensors.torch import load_file
from sklearn.utils import compute_class_weight

import clue_ft
from clue_ft.answers.scores import Scores
from clue_ft.config.schema import TrainConfig
from clue_ft.data.examples import TextExample
from clue_ft.heads.base import Head
from clue_ft.methods.base import State
from clue_ft.methods.distillation import Distillation
from clue_ft.methods.layer_decay import LayerDecay
from clue_ft.methods.loss import Loss, class_weights
from clue_ft.methods.registry import assemble_methods
from clue_ft.results.folder import RunFolder, find_runs
from clue_ft.training.gradients import GradientComputer
from clue_ft.training.hooks import Hooks
from clue_ft.training.optimizer import Optimizer, default_groups
from clue_ft.training.sampling import BatchSampler
from clue_ft.training.trainer import Trainer
from clue_ft.utils.errors import Interrupted
from tests.helpers import assemble, logged, prediction_files, weights

TOGETHER = ["train.layer_decay=0.8", "train.label_smoothing=0.1", "train.fgm=0.5", "train.ema=0.9", "train.lora=2"]


def stored(run):
    return load_file(run.model / "model.safetensors")


def gradients(model):
    found = {name: weight.grad.clone() for name, weight in model.named_parameters() if weight.grad is not None}
    model.zero_grad()
    return found


class Case:
    """Three examples, through our objective and through the stock model."""

    def __init__(self, *words):
        self.predictor, examples = assemble(*words, "train.unpad=false")
        self.head, self.model = self.predictor.head, self.predictor.model.module.eval()
        self.batch = self.head.collate(self.head.encode(examples[:3]))
        self.targets = self.batch["targets"]

    def logits(self):
        return self.head.logits(self.model, self.batch)

    def agrees(self, definition, *methods, **settings):
        torch.manual_seed(0)
        all_methods = assemble_methods(TrainConfig(**settings), dict(enumerate(methods)))
        hooks = Hooks(all_methods, State(self.model, self.head, self.head.backbone, lambda: 1))
        hooks.call("setup")
        loss = GradientComputer(self.predictor, hooks, None, self.predictor.budget, use_ddp=True).backward(
            self.batch, 1, True
        )
        found = gradients(self.model)
        torch.manual_seed(0)
        expected = definition()
        expected.backward()
        assert float(loss) == pytest.approx(expected.item(), rel=1e-5)
        torch.testing.assert_close(found, gradients(self.model), atol=1e-4, rtol=1e-4)


def test_label_smoothing_is_torchs_over_each_questions_own_options(tiny):
    case = Case("task=c3", *tiny)

    def definition():
        rows = zip(case.logits(), case.targets, strict=True)
        return sum(F.cross_entropy(row[row.isfinite()], target, label_smoothing=0.2) for row, target in rows)

    case.agrees(definition, label_smoothing=0.2)


def test_rdrop_is_half_of_the_papers_loss(tiny):
    case = Case("task=tnews", *tiny)
    case.model.train()

    def definition():
        first, second = case.logits().log_softmax(-1), case.logits().log_softmax(-1)
        assert not torch.equal(first, second)
        both_ways = sum(F.kl_div(a, b, log_target=True, reduction="sum") for a, b in ((first, second), (second, first)))
        return (sum(F.nll_loss(own, case.targets, reduction="sum") for own in (first, second)) + 4 / 2 * both_ways) / 2

    case.agrees(definition, rdrop=4)


@pytest.mark.parametrize("family", ["bert", "xlnet"])
def test_fgm_moves_each_sequence_by_epsilon_along_its_gradient(tiny, checkpoint, family):
    case = Case("task=tnews", *tiny, f"model.path={checkpoint(family)}")

    def definition():
        inputs = dict(case.batch["inputs"])
        embedded = case.model.get_input_embeddings()(inputs.pop("input_ids"))

        def loss(vectors):
            return F.cross_entropy(case.model(inputs_embeds=vectors, **inputs).logits, case.targets, reduction="sum")

        (slope,) = torch.autograd.grad(loss(embedded), embedded)
        return (loss(embedded) + loss(embedded + 0.3 * slope / slope.flatten(1).norm(dim=1)[:, None, None])) / 2

    case.agrees(definition, fgm=0.3)


def test_distillation_is_hintons_loss(tiny):
    case = Case("task=tnews", *tiny)
    teacher = case.batch["teacher_logits"] = torch.randn(3, 15)

    def definition():
        logits = case.logits()
        soft = F.kl_div((logits / 3).log_softmax(-1), (teacher / 3).softmax(-1), reduction="sum")
        return 0.2 * F.cross_entropy(logits, case.targets, reduction="sum") + 0.8 * 9 * soft

    case.agrees(definition, Distillation(weight=0.8, temperature=3))


@pytest.mark.parametrize("family", ["bert", "xlnet", "modernbert"])
def test_each_layer_moves_by_its_share_of_the_rate(tiny, checkpoint, family):
    whole = assemble("task=tnews", *tiny, f"model.path={checkpoint(family)}")[0].model
    model, settings = whole.module, TrainConfig(lr=1.0, weight_decay=0, max_grad_norm=0)
    before = {name: weight.detach().clone() for name, weight in model.named_parameters()}
    for weight in model.parameters():
        weight.grad = torch.ones_like(weight)
    state = State(model, whole.head, whole.backbone, lambda: 1)
    groups = LayerDecay(0.5).param_groups(default_groups(model.parameters(), settings), state)
    Optimizer(dict(model.named_parameters()), groups, settings).step(0, 1.0)
    moved = {name: round((before[name] - weight).mean().item(), 4) for name, weight in model.named_parameters()}
    for part, share in ((".1.", 0.5), (".0.", 0.25), ("embedding", 0.125), (list(moved)[-1], 1)):
        assert {step for name, step in moved.items() if part in name} == {share}


@pytest.mark.parametrize("dev", ["data.limit_dev=0", "train.eval_every=99"])
def test_the_kept_weights_are_the_moving_average(train, monkeypatch, dev):
    seen, update = [], Trainer.update

    def watched(self):
        bias = self.model.module.classifier.bias
        seen.extend([] if seen else [bias.detach().clone()])
        loss = update(self)
        seen.append(bias.detach().clone())
        return loss

    monkeypatch.setattr(Trainer, "update", watched)
    run = train("tnews", "train.ema=0.3", dev)
    average = seen[0]
    for decay, bias in zip((2 / 11, 3 / 12, 0.3), seen[1:], strict=True):
        average = decay * average + (1 - decay) * bias
    torch.testing.assert_close(stored(run)["classifier.bias"], average)
    assert not torch.allclose(average, seen[-1])


@pytest.mark.parametrize("family", ["bert", "albert", "deberta"])
def test_lora_changes_linear_layers_by_its_rank_and_exports_a_stock_model(train, checkpoint, family):
    model = f"model.path={checkpoint(family)}"
    run = train("tnews", model, "train.lora=2", "train.lr=3e-2", "train.epochs=2")
    before, after = stored(train("tnews", model, "train.epochs=0")), stored(run)
    assert before.keys() == after.keys()
    changes = {name: after[name] - weight for name, weight in before.items() if not torch.equal(weight, after[name])}
    in_encoder = {name: change for name, change in changes.items() if ".encoder." in name}
    assert {int(torch.linalg.matrix_rank(change, atol=1e-5)) for change in in_encoder.values()} <= {1, 2}
    assert len(in_encoder) >= 6
    assert {name.split(".")[-2] for name in changes.keys() - in_encoder.keys()} <= {"classifier", "pooler", "dense"}
    assert "classifier.weight" in changes
    again = train("tnews", f"model.path={run.path}", "train.epochs=0")
    assert np.load(again.scores_file("dev"))["logits"] == pytest.approx(
        np.load(run.scores_file("dev"))["logits"], abs=1e-4
    )
    assert type(transformers.AutoModelForSequenceClassification.from_pretrained(run.model)).__module__.startswith(
        "transformers"
    )


@pytest.mark.parametrize("task", ["c3", "cmrc", "stsb", "cluener"])
def test_a_student_learns_from_its_teacher_alone_across_tokenizers(train, checkpoint, task):
    learn = ["train.epochs=20", "train.lr=1e-2", "train.eval_every=999", "data.limit_test=0"]
    teacher = train(task, *learn, "output_dir=teachers")
    taught = [
        "train.teacher=teachers",
        "train.teacher_weight=1",
        "model.num_layers=1",
        f"model.path={checkpoint('xlnet')}",
    ]
    assert teacher.result()["score"] > 80
    assert train(task, *learn, *taught).result()["score"] > 60


def test_an_ensemble_teaches_its_mean_probabilities(train, cli, refusal, tiny, data_dir, monkeypatch):
    on_train = f"data.dev_file={data_dir / 'tnews_public/train.json'}"
    members = [train("tnews", on_train, f"seed={seed}") for seed in (1, 2)]
    seen, convert = [], Head.soft_targets
    monkeypatch.setattr(Head, "soft_targets", lambda *arguments: (seen.append(arguments[-1]), convert(*arguments))[1])
    student = train("tnews", on_train, "train.teacher=outputs")
    each = [np.exp(Scores.load(run.scores_file("dev"), 22).log_softmax()) for run in members]
    assert np.exp(seen[0].logits) == pytest.approx(np.mean(each, axis=0), abs=1e-5)
    assert train("tnews", on_train, "train.teacher=outputs").path == student.path
    assert "train.teacher=" in cli("report", "outputs", "--configs").out
    assert "no run that can teach" in refusal("task=afqmc", *tiny, "train.teacher=outputs")


def test_whole_words_are_masked_anew_in_each_epoch(tiny, pretrained):
    head = assemble("task=tnews", "head=mlm", *tiny, f"model.path={pretrained}")[0].head
    text = "我们在车站学习" * 4 + "的"
    updates, words = BatchSampler(head, [TextExample(0, text)], 1, seed=0), ["我们", "在", "车站", "学习"] * 4 + ["的"]
    starts = 1 + np.cumsum([0, *map(len, words)])
    original, draws, masked = head.encode([TextExample(0, text)])[0].rows[0].ids, set(), 0
    for step in range(200):
        (feature,) = updates[step]
        (positions, tokens), ids = feature.target, feature.rows[0].ids
        assert len(positions) in (3, 4)
        assert all(len(set(range(a, b)) & set(positions)) in (0, b - a) for a, b in pairwise(starts))
        assert list(tokens) == list(original[positions])
        assert set(np.flatnonzero(ids != original)) <= set(positions)
        draws.add(tuple(positions))
        masked += (ids[positions] == head.tokenizer.mask[0]).mean() / 200
    assert len(draws) > 50
    assert masked == pytest.approx(0.8, abs=0.07)


def test_first_stages_are_runs_of_their_own_that_seeds_share(cli, train, tiny, pretrained, tmp_path):
    model = f"model.path={pretrained}"
    stages = ["train.tapt=2", "train.tapt_lr=1e-2", "train.transfer=cmnli", "+per_task.cmnli.train.max_steps=3"]
    finished = cli("task=ocnli", "seed=1,2", *tiny, model, *stages)
    assert finished.status == 0, finished.err
    runs = {(run.result()["task"], run.result()["head"], run.result()["seed"]): run for run in find_runs([tmp_path])}
    first, second = runs.pop(("ocnli", "mlm", 42)), runs.pop(("cmnli", "classification", 42))
    assert (list(first.result()["data"]), second.result()["steps"]) == (["train"], 3)
    assert second.config().model.path == str(first.path)
    assert [(run.config().model.path, run.result()["model"]) for run in runs.values()] == [
        (str(second.path), "pretrained+tapt+cmnli")
    ] * 2
    source, adapted = load_file(pretrained / "model.safetensors"), stored(first)
    assert torch.equal(source["bert.pooler.dense.weight"], adapted["bert.pooler.dense.weight"])
    assert not torch.equal(*(own["bert.encoder.layer.0.output.dense.weight"] for own in (source, adapted)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["head=prompt", "train.transfer=stsb", "train.tapt=1"], "training on stsb would discard"),
        (["head=prompt", "head.template='{text}'", "train.transfer=afqmc"], "{text} and {mask} once each"),
        (["train.teacher=nowhere", "train.tapt=1"], "nowhere"),
    ],
)
def test_a_fault_in_the_last_stage_is_found_before_the_first_trains(refusal, tiny, pretrained, settings, message):
    assert message in refusal("task=tnews", *tiny, f"model.path={pretrained}", *settings)
    assert not list(Path().rglob("config.yaml"))


def test_a_first_stage_keeps_the_masked_lm_head_for_cloze(data_dir, pretrained):
    run = clue_ft.finetune(
        "fewclue/chid",
        pretrained,
        head="prompt",
        data__dir=data_dir,
        train={"transfer": "chid", "epochs": 0},
        per_task={"chid": {"train": {"max_steps": 1}}},
    )
    stage = clue_ft.load(RunFolder(run.path).config().model.path).result
    assert (stage["task"], stage["head"], stage["steps"]) == ("chid", "cloze", 1)


def test_pretraining_never_sees_the_held_out_text(train, pretrained, data_dir, tmp_path):
    run = train(
        "custom", f"data.train_file={data_dir / 'tnews_public/train.json'}", f"model.path={pretrained}", "train.tapt=1"
    )
    (stage,) = (other for other in find_runs([tmp_path]) if other.path != run.path)
    assert stage.result()["data"]["train"]["fingerprint"] == run.result()["data"]["train"]["fingerprint"]
    assert stage.result()["data"]["train"]["examples"] < 22


@pytest.mark.parametrize("task", ["tnews", pytest.param("cmrc", marks=pytest.mark.slow)])
def test_together_they_do_not_depend_on_the_token_budget(train, task):
    settings = [*TOGETHER, "model.dropout=0", f"train.teacher={train(task).path}"]
    expected, run = train(task, *settings), train(task, *settings, "train.max_tokens=1", "output_dir=other")
    assert logged(run, "loss") == pytest.approx(logged(expected, "loss"), abs=1e-4)
    assert prediction_files(run) == prediction_files(expected)


@pytest.mark.parametrize(("precision", "head"), [("bf16", "classification"), ("fp32", "mlm")])
def test_together_they_resume_exactly(train, cli, tiny, pretrained, monkeypatch, precision, head):
    settings = [
        *TOGETHER,
        "train.rdrop=2",
        "train.epochs=2",
        f"train.precision={precision}",
        f"model.path={pretrained}",
    ]
    settings.append("head=mlm" if head == "mlm" else f"train.teacher={train('tnews').path}")
    unbroken, update = train("tnews", *settings, "output_dir=unbroken"), Trainer.update

    def stopping(self):
        if self.progress.step == 4:
            raise Interrupted(15)
        return update(self)

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "update", stopping)
        assert cli("task=tnews", *tiny, *settings).status == 143
    resumed = train("tnews", *settings)
    assert np.isfinite(logged(resumed, "loss")).all()
    assert (weights(resumed), resumed.log()) == (weights(unbroken), unbroken.log())


@pytest.mark.slow
def test_together_they_train_alike_in_two_processes(train, pretrained):
    # With no dropout R-Drop is refused, so the rate is one that rounds to none.
    settings = [*TOGETHER, "train.rdrop=2", "model.dropout=1e-9", f"train.teacher={train('tnews').path}"]
    alone, shared = train("tnews", *settings), train("tnews", *settings, "train.processes=2", "output_dir=two")
    assert shared.result()["processes"] == 2
    assert logged(shared, "loss") == pytest.approx(logged(alone, "loss"), abs=1e-4)
    assert prediction_files(shared) == prediction_files(alone)


def test_senseless_settings_are_refused(refusal, tiny):
    assert "cannot spread" in refusal("task=stsb", *tiny, "train.label_smoothing=0.1")
    assert "dropout cannot be 0" in refusal("task=tnews", *tiny, "train.rdrop=1", "model.dropout=0")
    assert "Did you mean cmnli?" in refusal("task=ocnli", *tiny, "train.transfer=cmnl")


@pytest.mark.slow
def test_the_strong_experiment_ends_in_a_zip_of_ensembles(cli, tiny, tmp_path):
    finished = cli("experiment=clue11-strong", *tiny, "submit.unofficial=true")
    assert finished.status == 0, finished.err
    files = json.loads((tmp_path / "outputs/submit.manifest.json").read_text())["files"]
    assert [len(file["runs"]) for file in files.values()] == [3] * 9
    assert files["ocnli_50k_predict.json"]["runs"][0]["model"] == "bert+cmnli"
    assert files["ocnli_50k_predict.json"]["runs"][0]["settings"]["train.fgm"] == 0.02
    assert files["iflytek_predict.json"]["runs"][0]["settings"]["train.rdrop"] == 4
    assert len(find_runs([tmp_path / "outputs"])) == 27 + 2


@pytest.mark.parametrize(("layers", "frozen"), [(0, ()), (1, ("layer.0",)), (2, ("layer.0", "layer.1"))])
def test_freezing_keeps_the_embeddings_and_the_first_layers(train, layers, frozen):
    before, after = stored(train("tnews", "train.epochs=0")), stored(train("tnews", f"train.freeze={layers}"))
    matrices = [name for name in after if after[name].ndim > 1]
    assert {name for name in matrices if torch.equal(before[name], after[name])} == {
        name for name in matrices if any(part in name for part in ("embeddings", *frozen))
    }


def test_class_weights(tiny):
    case, weights = Case("task=ocnli", *tiny), [1.0, 2.0, 5.0]
    summed = torch.nn.CrossEntropyLoss(torch.tensor(weights), reduction="sum")
    case.agrees(lambda: summed(case.logits(), case.targets), Loss(class_weights=weights))


def test_balanced_class_weights_are_scikit_learns(train):
    golds = ["0"] * 5 + ["1"] * 2 + ["2"]
    found = class_weights("balanced", ["0", "1", "2"], [TextExample(0, "我", label=gold) for gold in golds])
    assert found == pytest.approx(compute_class_weight("balanced", classes=np.array(["0", "1", "2"]), y=golds))
    doubled, plain = (logged(train("wsc", *words), "loss")[0] for words in (["train.class_weights=[2,2]"], []))
    assert doubled == pytest.approx(2 * plain)
