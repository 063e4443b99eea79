"""The model that is saved is the model that was scored, for clue_ft, for a stock pipeline, and in a final fit."""

import random
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from torch import nn

import clue_ft
from clue_ft.pipeline import reloading
from clue_ft.results.folder import RunFolder
from tests.corpus import HANZI, write
from tests.helpers import logged

HERE = __name__


class Hooked(clue_ft.Method):
    def setup(self, state):
        state.model.side = nn.Embedding(7, state.backbone.config.hidden_size)
        embeddings = state.backbone.model.get_input_embeddings()
        embeddings.register_forward_hook(lambda _, ids, output: output + 0.05 * state.model.side(ids[0] % 7))


class Adapter(Hooked):
    """It begins as the identity, so only training shows it."""

    def setup(self, state):
        super().setup(state)
        nn.init.zeros_(state.model.side.weight)


class Swapped(clue_ft.Method):
    def setup(self, state):
        state.model.base_model.pooler.activation = nn.ReLU()


class Prior(clue_ft.ClassificationHead):
    shift = 0.0

    def observe(self, examples, seed):
        self.shift = torch.linspace(0, 1, len(self.labels))
        return []

    def logits(self, model, batch):
        return super().logits(model, batch) + self.shift


class Auxiliary(clue_ft.Method):
    def setup(self, state):
        state.model.auxiliary = nn.Linear(3, 1)

    def compute_loss(self, inner, batch, state):
        loss, logits = inner(batch)
        return loss + state.model.auxiliary(logits).square().sum(), logits


class Words(clue_ft.ClassificationHead):
    def setup(self):
        self.tokenizer.hf_tokenizer.add_tokens(["的的", "一一"])

    def build(self, backbone):
        model = super().build(backbone)
        model.resize_token_embeddings(len(self.tokenizer.hf_tokenizer), mean_resizing=False)
        return model


class LateWords(Words):
    def setup(self):
        pass

    def build(self, backbone):
        super().setup()
        return super().build(backbone)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("word", ["methods.a._target_=Hooked", "methods.a._target_=Swapped", "head._target_=Prior"])
def test_what_saving_would_lose_is_refused_before_training(refusal, tiny, word, precision):
    message = refusal("task=ocnli", *tiny, word.replace("=", f"={HERE}."), f"train.precision={precision}")
    assert "would not give the answers" in message
    assert word.partition("._")[0] in message
    assert not [*Path("outputs").rglob("*.safetensors")]


def test_what_only_training_shows_gets_no_score_and_no_model(refusal, tiny):
    assert "would not give the answers" in refusal("task=ocnli", *tiny, f"methods.a._target_={HERE}.Adapter")
    (run,) = map(RunFolder, Path("outputs").glob("ocnli*"))
    assert not run.finished
    assert not run.model.exists()
    assert list(run.checkpoints.glob("step-*"))


@pytest.mark.parametrize("word", [f"methods.a._target_={HERE}.Auxiliary", f"head._target_={HERE}.Words"])
def test_what_prediction_does_not_need_or_loads_again_is_fine(train, data_dir, word):
    run = clue_ft.load(train("ocnli", word).path, trust_code=True)
    assert run.predict(data_dir / "ocnli_public/dev.json") == list(run.dev().predicted)


class BadlyRounded(clue_ft.Method):
    """Stands in for half precision that throws the scored model off, and not the one that is loaded again."""

    def setup(self, state):
        embeddings = state.backbone.model.get_input_embeddings()
        embeddings.register_forward_hook(
            lambda _, __, rows: rows.flip(-1) if torch.is_autocast_enabled("cpu") else rows
        )

    def after_step(self, state):
        assert "_original_forward" in vars(state.model), "the check before training has left it in fp32"


def test_rounding_in_the_scored_model_alone_is_no_fault(train, monkeypatch):
    exactly, calls = reloading._predict_exactly, []
    monkeypatch.setattr(reloading, "_predict_exactly", lambda *given: calls.append(given) or exactly(*given))
    assert train("ocnli", f"methods.a._target_={HERE}.BadlyRounded", "train.precision=bf16").finished
    assert len(calls) == 4  # of both models, before training and after it


def test_added_tokens_are_trained(train):
    rates = ("train.lr=3e-3", "train.lr=0")
    runs = [train("ocnli", f"head._target_={HERE}.Words", "train.weight_decay=0", rate) for rate in rates]
    trained, untrained = (transformers.AutoModel.from_pretrained(run.model).get_input_embeddings() for run in runs)
    assert (trained.weight[-2:] != untrained.weight[-2:]).all()


def test_tokens_that_are_added_too_late_are_refused(refusal, tiny):
    assert "Add them in `setup`" in refusal("task=ocnli", *tiny, f"head._target_={HERE}.LateWords")


def table(name, rows, answer, seed=0):
    draw = random.Random(seed)
    picks = (sorted(draw.sample(range(8), 2)) for _ in range(rows))
    lines = (f"{HANZI[a]}{HANZI[b]}{''.join(draw.choices(HANZI[10:50], k=5))},{answer(a, b)}\n" for a, b in picks)
    return write(Path(name), "text,label\n" + "".join(lines))


@pytest.mark.parametrize(("center", "scale"), [(1971, 50), (-0.02, 0.001), (2.5, 1)])
def test_a_stock_pipeline_gives_a_regressions_numbers(train, center, scale):
    file = table("t.csv", 30, lambda a, b: center + scale * (a - b + 0.37))
    run = train("custom", f"data.train_file={file}", "head=regression")
    texts = ["的一人在有", "是不我他"]
    stock = transformers.pipeline("text-classification", str(run.model))(texts)
    assert [each["score"] for each in stock] == pytest.approx(clue_ft.load(run.path).predict(texts), abs=scale / 100)
    again = train("custom", f"data.train_file={file}", "head=regression", f"model.path={run.path}", "train.epochs=0")
    assert again.result()["score"] == pytest.approx(run.result()["score"])


def test_a_stock_pipeline_gives_each_labels_own_probability(train):
    file = table("t.csv", 30, lambda a, b: f"k{a}|k{b}")
    run = train("custom", f"data.train_file={file}")
    (stock,) = transformers.pipeline("text-classification", str(run.model), top_k=None)(["的一人在有"])
    (ours,) = clue_ft.load(run.path).predict(["的一人在有"], probabilities=True)
    assert {each["label"]: each["score"] for each in stock} == pytest.approx(ours["probabilities"], abs=1e-4)


def test_a_final_fit_takes_the_threshold_that_dev_chose(train):
    names = {"train": 60, "dev": 20, "test_public": 20, "test": 9}
    files = [f"data.{n}_file={table(f'{n}.csv', rows, lambda a, b: f'k{a}|k{b}', rows)}" for n, rows in names.items()]
    final = train("custom", *files, "data.train_on_dev=true", "train.stop_at=1")
    twin = RunFolder(final.path.with_name(final.result()["chosen_by"]))
    threshold = twin.result()["decoding"]["threshold"]
    assert threshold < 0.5
    assert final.result()["decoding"] == {"threshold": threshold}
    assert final.result()["test_public"]["micro_f1"] > 20
    assert all(set(np.load(file)["thresholds"]) == {threshold} for file in (final.path / "scores").glob("*.npz"))


def test_a_final_fit_stops_where_dev_chose(train, cli):
    recipe = ["train.epochs=4", "train.lr=1e-2"]
    honest = train("afqmc", *recipe)
    best, steps = honest.result()["best_step"], honest.result()["steps"]
    assert best < steps
    final = train("afqmc", *recipe, "data.train_on_dev=true")
    whole = train("afqmc", *recipe, "data.train_on_dev=true", "train.stop_at=1")
    assert final.result()["chosen_by"] == honest.path.name
    assert whole.result()["chosen_by"] is None
    stop = round(whole.result()["steps"] * best / steps)
    assert logged(final, "loss") == logged(whole, "loss")[:stop]
    assert logged(final, "lr") == logged(whole, "lr")[:stop]


@pytest.mark.parametrize("row", [0, 57])
def test_state_that_matters_to_one_dev_text_is_found(finetune, row):
    class Lexicon(clue_ft.ClassificationHead):
        word = None

        def scores(self, examples, features, outputs):
            hits = [example.text == self.word for example in examples]
            return super().scores(
                examples, features, [np.add(out, [hit, 0]) for out, hit in zip(outputs, hits, strict=True)]
            )

    class Fill(clue_ft.Method):
        def setup(self, state):
            state.head.word = rows[row]["text"]

    draw = random.Random(0)
    rows = [{"text": "".join(draw.choices(HANZI, k=6)), "label": number % 2} for number in range(120)]
    with pytest.raises(clue_ft.UserError, match="saved model would not give"):
        finetune("custom", train_data=rows[100:], dev_data=rows[:100], head=Lexicon, methods={"fill": Fill})
