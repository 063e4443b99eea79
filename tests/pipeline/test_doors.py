"""`Method.sample`, `Feature.example_id`, `train.head_lr` and `model.add_tokens`."""

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

import clue_ft
from clue_ft.config.catalog import load_task
from clue_ft.config.schema import DataConfig
from clue_ft.data.splits import load_split
from clue_ft.results.folder import RunFolder
from tests.corpus import HANZI
from tests.helpers import assemble, logged, run_of, weights
from tests.training.test_recovery import terminate_at

WORD, OTHER = HANZI[:2], HANZI[3:6]


class Ids(clue_ft.Method, couples_examples=False):
    def setup(self, state):
        self.state = state

    def extend_batch(self, batch, features):
        self.state.log("ids", sorted({str(feature.example_id) for feature in features}))
        return batch


class Chosen(clue_ft.Method):
    def __init__(self, *orders):
        self.orders = orders

    def sample(self, examples, epoch, random):
        return self.orders[epoch % len(self.orders)]


def ids_in(data_dir, task, split="train"):
    return [str(e.id) for e in load_split(load_task(task), DataConfig(str(data_dir)), split).examples if e.trainable]


@pytest.mark.parametrize("task", ["tnews", "c3", "cmrc", "cluener"])
def test_batches_are_cut_from_the_sample(finetune, data_dir, task):
    orders = np.random.RandomState(len(task)).randint(6, size=(2, 7))
    methods = {"chosen": Chosen(orders[0].tolist(), torch.tensor(orders[1])), "ids": Ids}
    run = finetune(task, methods=methods, train__epochs=2, train__batch_size=3, data__max_length=16)
    ids = ids_in(data_dir, task)
    expected = [sorted({ids[index] for index in order[start : start + 3]}) for order in orders for start in (0, 3, 6)]
    assert logged(RunFolder(run.path), "ids") == expected
    assert run.result["steps"] == 6


def test_a_second_sample_chooses_among_the_firsts_and_total_steps_follows(finetune, data_dir):
    class Total(Ids):
        def setup(self, state):
            super().setup(state)
            state.log("total", state.total_steps)

    run = finetune("tnews", methods={"ids": Total, "a": Chosen([5, 4, 3]), "b": Chosen([2, 0])}, train__batch_size=1)
    ids, folder = ids_in(data_dir, "tnews"), RunFolder(run.path)
    assert (logged(folder, "ids"), logged(folder, "total")) == ([[ids[3]], [ids[5]]], [2])


@pytest.mark.parametrize(
    ("orders", "message"),
    [
        ([[0, 1], [0]], "1 indices for epoch 1, and 2 for epoch 0"),
        ([[0, 10**6]], "methods.m.sample: expected indices from 0 to"),
        ([[-1]], "got -1"),
        ([[True, False]], "whole numbers, got list of bool"),
        ([np.array([0.5])], "whole numbers"),
        ([[]], "an empty list"),
        ([None], "got None"),
    ],
)
def test_a_wrong_sample_is_named(finetune, orders, message):
    with pytest.raises(clue_ft.UserError, match=message):
        finetune("tnews", methods={"m": Chosen(*orders)}, train__epochs=2)


HARD_FIRST = """
import torch.nn.functional as F
import clue_ft

class HardFirst(clue_ft.Method):
    def setup(self, state):
        self.losses = {}

    def sample(self, examples, epoch, random):
        return sorted(range(len(examples)), key=lambda row: -self.losses.get(examples[row].id, random.rand()))[:16]

    def extend_batch(self, batch, features):
        return batch | {"ids": [feature.example_id for feature in features]}

    def compute_loss(self, inner, batch, state):
        loss, logits = inner(batch)
        self.losses |= zip(batch["ids"], F.cross_entropy(logits, batch["targets"], reduction="none").tolist())
        return loss, logits

    def state_dict(self):
        return self.losses

    def load_state_dict(self, saved):
        self.losses = saved
"""


def test_an_order_that_follows_the_losses_resumes_exactly(cli, tiny, module, monkeypatch):
    module("mine", HARD_FIRST)
    words = ["task=tnews", *tiny, "train.epochs=3", "train.batch_size=4", "methods.hard._target_=mine.HardFirst"]
    unbroken = run_of(cli(*words, "output_dir=unbroken"))
    for updates in (2, 2, 3):  # within an epoch, at its end, and within the next
        with monkeypatch.context() as patch:
            terminate_at(patch, updates)
            assert cli(*words).status
    resumed = run_of(cli(*words))
    assert (logged(resumed, "loss"), weights(resumed)) == (logged(unbroken, "loss"), weights(unbroken))


def test_a_teacher_follows_the_sample(finetune):
    teacher = finetune("cmrc", data__max_length=16)
    order = np.arange(teacher.result["data"]["train"]["examples"] // 2)
    settings = {"train__teacher": teacher.path, "train__batch_size": 99, "data__max_length": 16, "model__dropout": 0}
    runs = [finetune("cmrc", methods={"m": Chosen(each)}, **settings) for each in (order, order[::-1])]
    assert logged(RunFolder(runs[0].path), "loss") == pytest.approx(logged(RunFolder(runs[1].path), "loss"), abs=1e-5)


def test_features_know_their_example_under_a_transform_and_in_prediction(finetune, data_dir):
    class Renamed(clue_ft.Method):
        def transform(self, examples, random):
            return [example._replace(id=f"new {example.id}") for example in examples]

    class Halves(clue_ft.ClassificationHead):
        """Cuts windows, and does not say whose they are."""

        one_feature_per_example = False

        def encode(self, examples):
            return [each for e in examples for each in super(Halves, self).encode([e] * (1 + len(e.text) % 2))]

        def scores(self, examples, features, outputs):
            assert [f.example_id for f in features] == [e.id for e in examples for _ in range(1 + len(e.text) % 2)]
            by_id = {feature.example_id: output for feature, output in zip(features, outputs, strict=True)}
            return super().scores(examples, features, [by_id[example.id] for example in examples])

    run = finetune("tnews", head=Halves, methods={"renamed": Renamed, "ids": Ids})
    seen = {each for batch in logged(RunFolder(run.path), "ids") for each in batch}
    assert seen == {f"new {each}" for each in ids_in(data_dir, "tnews")}


def trained(run):
    return {name: weight for file in run.model.glob("*.safetensors") for name, weight in load_file(file).items()}


@pytest.mark.parametrize(
    ("settings", "new"),
    [([], "classifier"), (["head.pooling=mean"], "head."), (["train.layer_decay=0.5"], "classifier")],
)
def test_head_lr_moves_what_the_checkpoint_did_not_bring(train, settings, new):
    before = trained(train("tnews", *settings, "train.epochs=0"))
    step = ["train.max_steps=1", "train.weight_decay=0", "train.schedule=constant"]
    run = train("tnews", *settings, *step, "train.lr=1e-4", "train.head_lr=0.1")
    moved = {name: (weight - before[name]).abs().max().item() for name, weight in trained(run).items()}
    assert [size for name, size in moved.items() if name.startswith(new)] == pytest.approx([0.1] * 2, rel=0.01)
    assert 0 < max(size for name, size in moved.items() if not name.startswith(new)) < 1.1e-4
    assert logged(run, "lr") == [1e-4]


def test_head_lr_leaves_a_classifier_that_came_trained(train, cli, tiny):
    first = train("tnews")
    again = cli("task=tnews", *tiny, f"model.path={first.path}", "train.head_lr=0.5")
    assert "applies to no weight" in again.err
    assert weights(run_of(again)) == weights(train("tnews", f"model.path={first.path}"))


@pytest.mark.parametrize("family", ["bert", "albert", "xlnet", "xlm-r", "modernbert", "llama", "qwen2"])
def test_a_new_token_starts_from_the_mean_of_its_pieces(tiny, checkpoint, family):
    words = ["task=tnews", *tiny, f"model.path={checkpoint(family)}"]
    old, new = assemble(*words)[0].model, assemble(*words, f"model.add_tokens=[{OTHER},{HANZI[9:13]}]")[0].model
    pieces, (token,) = old.head.tokenizer.ids([OTHER])[0], new.head.tokenizer.ids([OTHER])[0]
    assert token in new.head.tokenizer.ids([f"{HANZI[20]}{OTHER}{HANZI[21]}"])[0]
    tables = [model.backbone.model.get_input_embeddings().weight for model in (old, new)]
    assert len(pieces) > 1 and torch.allclose(tables[1][token], tables[0][pieces].mean(dim=0))
    assert list(new.module.parameters())[-1].equal(list(old.module.parameters())[-1])


def test_new_tokens_are_trained_saved_and_kept_by_a_later_run(finetune):
    rows = [{"text": f"{word}{HANZI[10 + row]}", "label": word} for row in range(15) for word in (WORD, OTHER)]
    settings = {"train_data": rows, "model__add_tokens": [WORD, OTHER, "ab", "AB", HANZI[0]]}
    run, untrained = finetune("custom", **settings), finetune("custom", train__epochs=0, **settings)
    stock = transformers.AutoTokenizer.from_pretrained(run.path / "model")
    assert len(stock) == stock.vocab_size + 3
    assert [len(stock.tokenize(text)) for text in (f"{OTHER}{WORD}", f"{HANZI[9]}Ab{HANZI[9]}", "abc")] == [2, 3, 3]
    name, row = "bert.embeddings.word_embeddings.weight", stock.encode(WORD)[1]
    learnt = trained(RunFolder(run.path))[name]
    assert not learnt[row].equal(trained(RunFolder(untrained.path))[name][row])
    assert trained(RunFolder(finetune("custom", run, train__epochs=0, **settings).path))[name].equal(learnt)


def test_a_language_model_can_predict_a_new_token(train, pretrained, checkpoint):
    masked = train("tnews", "head=mlm", f"model.path={pretrained}", f"model.add_tokens=[{WORD}]")
    causal = train("tnews", "head=likelihood", f"model.path={checkpoint('llama')}", f"model.add_tokens=[{OTHER}]")
    for run, auto in ((masked, transformers.AutoModelForMaskedLM), (causal, transformers.AutoModelForCausalLM)):
        size = len(transformers.AutoTokenizer.from_pretrained(run.model))
        assert auto.from_pretrained(run.model)(torch.tensor([[size - 1]])).logits.shape[-1] >= size


def test_a_span_may_be_a_new_token(tiny):
    predictor, _ = assemble("task=cmrc", *tiny, f"model.add_tokens=[{OTHER}]")
    (tokens,) = predictor.head.tokenizer.tokens([context := f"{HANZI[9]}{OTHER}{HANZI[8]}"])
    assert [context[start:end] for start, end in tokens.offsets] == [HANZI[9], OTHER, HANZI[8]]


def test_a_marker_matches_beside_any_character(tiny):
    tokenizer = assemble("task=tnews", *tiny, "model.add_tokens=['<e1>','[/E1]']")[0].head.tokenizer
    (opening,), (closing,) = tokenizer.ids(["<e1>", "[/E1]"])
    for inside in ("nba", "2008", WORD):
        assert tokenizer.ids([f"a<e1>{inside}[/E1]1"])[0][1:-1] == [opening, *tokenizer.ids([inside])[0], closing]


@pytest.mark.parametrize(
    ("task", "entries", "message"),
    [("cluener", [WORD], "single characters"), ("tnews", [" a"], "white space"), ("tnews", ["[SEP]"], "special")],
)
def test_a_token_that_cannot_work_is_refused(finetune, task, entries, message):
    with pytest.raises(clue_ft.UserError, match=message):
        finetune(task, model__add_tokens=entries)
