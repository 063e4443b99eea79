import json
import math

import numpy as np
import pytest
import torch
import transformers

from clue_ft.config import catalog
from clue_ft.config.schema import TrainConfig
from clue_ft.heads.base import Head
from clue_ft.training.optimizer import Optimizer, default_groups
from clue_ft.training.predictor import Evaluator
from clue_ft.training.schedule import make_schedule
from tests.corpus import lines, write
from tests.helpers import TASKS, json_lines, logged, prediction_files, read, weights


@pytest.mark.parametrize("task", TASKS)
def test_every_task_fills_its_run_folder(train, cli, task):
    run = train(task, "data.limit_dev=9")
    result, known = run.result(), catalog.load_task(task)
    files = {
        "config.yaml",
        "metrics.jsonl",
        "model",
        "dev_predictions.json",
        "scores",
        "result.json",
        "provenance.json",
        "sources.json",
        "trained_on.npy",
    }
    files |= {known.test_set("1.1").submission, *["test_public_predictions.json"] * bool(known.test_public)}
    assert {path.name for path in run.path.iterdir()} - {".lock", ".needs"} == files
    assert (result["format"], result["task"], result["seed"]) == (1, task, 42)
    metrics = {"cmrc": "em", "drcd": "em", "stsb": "pearson", "cws": "f1", "pos": "f1", "cluener": "macro_f1"}
    assert result["score"] == result["dev"][metrics.get(task, "accuracy")]
    assert json.loads(cli("score", task, run.dev_predictions).out) == pytest.approx(result["dev"], abs=1e-3)
    assert all(len(np.load(file, allow_pickle=False)["logits"]) for file in (run.path / "scores").iterdir())


@pytest.mark.parametrize("task", ["tnews", "cmrc", "c3", "stsb", "pos", "cluener"])
def test_every_head_learns(train, task):
    assert train(task, "train.epochs=25", "train.lr=1e-2", "train.eval_every=25").result()["score"] > 80


@pytest.mark.parametrize("task", ["tnews", "cmrc", "c3", "chid", "cluener"])
def test_the_token_budget_and_padding_change_nothing(train, task):
    settings = ["model.dropout=0", "train.epochs=2", "train.max_grad_norm=0.1"]
    expected = train(task, *settings)
    for other in ("train.max_tokens=1", "train.max_tokens=100", "train.unpad=false"):
        run = train(task, *settings, other, f"output_dir={other}")
        assert logged(run, "loss") == pytest.approx(logged(expected, "loss"), abs=1e-5)
        assert logged(run, "lr") == logged(expected, "lr")
        assert prediction_files(run) == prediction_files(expected)


def test_a_short_last_batch_has_a_mean_loss_too(train):
    settings = ["model.dropout=0", "train.lr=0"]
    first, second, third = logged(train("tnews", *settings), "loss")
    (whole,) = logged(train("tnews", *settings, "train.batch_size=22"), "loss")
    assert (8 * first + 8 * second + 6 * third) / 22 == pytest.approx(whole)


def test_a_whole_run_equals_a_plain_transformers_loop(train, data_dir):
    settings = ["model.dropout=0", "data.max_length=256", "train.warmup=0", "train.weight_decay=1"]
    untrained = train("wsc", *settings, "train.lr=0").model
    run = train("wsc", *settings, "train.epochs=4", "train.eval_every=1000")

    tokenizer = transformers.AutoTokenizer.from_pretrained(untrained)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(untrained).train()
    matrices, vectors = ([weight for weight in model.parameters() if weight.ndim == ndim] for ndim in (2, 1))
    adam = torch.optim.AdamW([{"params": matrices}, {"params": vectors, "weight_decay": 0}], lr=3e-3, weight_decay=1)
    schedule = transformers.get_linear_schedule_with_warmup(adam, 0, 12)
    examples, losses = read("wsc", data_dir / "cluewsc2020_public" / "train.json").examples, []
    for epoch in range(4):
        order = np.random.RandomState([42, epoch]).permutation(len(examples))
        for start in range(0, len(order), 8):
            batch = [examples[index] for index in order[start : start + 8]]
            inputs = tokenizer([example.text for example in batch], padding=True, return_tensors="pt")
            loss = model(**inputs, labels=torch.tensor([int(example.label == "true") for example in batch])).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            adam.step()
            schedule.step()
            adam.zero_grad()
            losses.append(loss.item())
    assert logged(run, "loss") == pytest.approx(losses, abs=1e-4)


def test_schedule():
    rates = list(map(make_schedule(TrainConfig(warmup=1 / 3), 6), range(6)))
    assert rates == [0.5, 1.0, 1.0, 0.75, 0.5, 0.25]


def descend(step, scale=1.0):
    """A small model's weights after five updates, each made by `step(model)(number)`."""
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 3)
    update = step(model)
    for number in range(5):
        model.zero_grad()
        (model(torch.randn(6, 4)).square().sum() * scale).backward()
        update(number)
    return list(model.parameters())


def ours(scaler=None, factory=None, **settings):
    def make(model):
        parameters, config = dict(model.named_parameters()), TrainConfig(lr=0.1, **settings)
        optimizer = Optimizer(parameters, default_groups(parameters.values(), config), config, scaler, factory)
        return lambda number: (optimizer.unscale(), optimizer.step(number, 1.0))

    return make


def test_the_optimizer_equals_adamw_after_clipping():
    def stock(model):
        groups = [{"params": [model.weight]}, {"params": [model.bias], "weight_decay": 0}]
        adam = torch.optim.AdamW(groups, lr=0.1, weight_decay=0.5)
        return lambda _: (torch.nn.utils.clip_grad_norm_(model.parameters(), 7.0), adam.step())

    torch.testing.assert_close(descend(ours(weight_decay=0.5, max_grad_norm=7.0)), descend(stock))


def test_without_bias_correction_it_is_berts_optimizer():
    def original(model):
        moments = dict.fromkeys(model.parameters(), (0, 0))

        def update(_):
            for weight, (mean, square) in moments.items():
                mean, square = moments[weight] = 0.9 * mean + 0.1 * weight.grad, 0.999 * square + 0.001 * weight.grad**2
                weight.data -= 0.1 * mean / square.sqrt()

        return update

    found = descend(ours(bias_correction=False, weight_decay=0, max_grad_norm=0))
    torch.testing.assert_close(found, descend(original), atol=1e-4, rtol=0)


def test_loss_scaling_is_undone_and_an_overflow_is_skipped():
    scaler = torch.amp.GradScaler("cpu", init_scale=1024.0)
    scaler.scale(torch.ones(()))
    torch.testing.assert_close(descend(ours(scaler, max_grad_norm=7.0), 1024), descend(ours(max_grad_norm=7.0)))
    torch.testing.assert_close(descend(ours(scaler), math.inf), descend(lambda _: lambda _: None))
    assert scaler.get_scale() == 1024 / 2**5


def test_bf16_computes_in_bf16_over_fp32_weights(train):
    full, half = (train("tnews", "model.dropout=0", f"train.precision={name}") for name in ("fp32", "bf16"))
    assert logged(half, "loss") != logged(full, "loss")
    assert logged(half, "loss") == pytest.approx(logged(full, "loss"), abs=0.05)
    assert len(weights(half)) == len(weights(full))


def test_early_stopping_keeps_the_best_weights(train, monkeypatch):
    scores, evaluate, seen = iter([10, 30, 30, 20, 99]), Evaluator.evaluate, []

    def scripted(self):
        seen.append(evaluate(self))
        return seen[-1]._replace(metrics={"accuracy": next(scores)})

    monkeypatch.setattr(Evaluator, "evaluate", scripted)
    run = train("tnews", "train.epochs=9", "train.eval_every=2", "train.patience=2")
    assert [run.result()[key] for key in ("steps", "best_step", "score")] == [8, 4, 30]
    monkeypatch.setattr(Evaluator, "evaluate", evaluate)
    again = train("tnews", f"model.path={run.path}", "train.epochs=0")
    assert np.load(again.scores_file("dev"))["logits"] == pytest.approx(seen[1].scores.logits)


def test_max_steps_and_skipped_splits(train):
    run = train("tnews", "train.max_steps=7", "data.limit_dev=0", "data.limit_test=0")
    assert logged(run, "step") == list(range(1, 8))
    assert run.result()["score"] is None
    assert not prediction_files(run)
    assert train("tnews", "data.limit_train=0").result()["steps"] == 0


def always_pick(monkeypatch, index):
    logits = Head.logits

    def biased(self, model, batch):
        found = logits(self, model, batch)
        return found + 100 * (torch.arange(found.shape[1]) == index)

    monkeypatch.setattr(Head, "logits", biased)


@pytest.mark.parametrize(("task", "index", "label"), [("tnews", 5, "106"), ("wsc", 0, "false")])
def test_files_hold_labels_and_not_indices(train, monkeypatch, task, index, label):
    always_pick(monkeypatch, index)
    run = train(task)
    assert {row["label"] for row in json_lines(run.dev_predictions)} == {label}
    assert json.loads((run.model / "config.json").read_text())["id2label"][str(index)] == label


def test_the_summary_exposes_a_constant_model(cli, tiny, tmp_path, monkeypatch):
    always_pick(monkeypatch, 0)
    dev = write(tmp_path / "dev.json", lines({"sentence1": "我", "sentence2": "他", "label": x} for x in "0000000111"))
    summary = cli("task=afqmc", *tiny, f"data.dev_file={dev}").out
    for expected in ("accuracy 70.00", "majority  70.00", "74.63 for bert-base", "one class, '0'", "so few updates"):
        assert expected in summary
    assert "gives one class" in cli("submit", "outputs", "--unofficial").out


def test_predictions_keep_the_files_order_and_ids(train, cli, tmp_path):
    rows = [{"id": key, "sentence": "的一是"[key % 3] * (key % 9 + 2)} for key in (40, 12, 33, 7, 95, 2, 68)]
    run = train("tnews", f"data.test_file={write(tmp_path / 'test.json', lines(rows))}", "train.max_tokens=20")
    assert [row["id"] for row in json_lines(run.path / "tnews11_predict.json")] == [row["id"] for row in rows]
    alone = train(
        "tnews",
        f"model.path={run.path}",
        "train.epochs=0",
        f"data.test_file={write(tmp_path / 'one.json', lines(rows[2:3]))}",
    )
    together, (expected,) = (np.load(folder.scores_file("tnews11"))["logits"] for folder in (run, alone))
    assert [np.allclose(row, expected, atol=1e-5) for row in together] == [row is rows[2] for row in rows]


def test_the_decoder_is_reported(train):
    assert train("chid").result()["decoder"] == "optimal assignment"
    assert train("chid", "head.joint=false").result()["decoder"] == "argmax"
