import numpy as np
import pytest
import torch
import transformers

from clue_ft.data.examples import BlankExample
from clue_ft.results.folder import find_runs
from clue_ft.utils.errors import UserError
from tests.backbones.test_encoder import logits_and_gradients
from tests.helpers import assemble, logged


@pytest.fixture
def settings(tiny, pretrained):
    return ["task=chid", "head=cloze", *tiny, f"model.path={pretrained}"]


@pytest.mark.parametrize("unpad", ["true", "false"])
def test_scores_are_the_stock_models_log_probabilities(settings, pretrained, unpad):
    predictor, _ = assemble(*settings, f"train.unpad={unpad}")
    examples = [
        BlankExample("a", ("我们", "的", "了"), 1, ("小镇车站", "学习中国", "大大小小"), 0),
        BlankExample("b", ("", "是"), 0, ("我们", "他们"), 1),
    ]
    found = predictor(examples, "dev").logits
    tokenizer = transformers.AutoTokenizer.from_pretrained(pretrained)
    model = transformers.AutoModelForMaskedLM.from_pretrained(pretrained)
    shown = ["我们" + "[MASK]" * 4 + "的" + "[MASK]" * 4 + "了", "[MASK]" * 2 + "是"]
    for example, row, text, start in zip(examples, found, shown, (8, 1), strict=True):
        logs = model(**tokenizer(text, return_tensors="pt")).logits[0, start:].log_softmax(-1).detach().numpy()
        expected = [sum(logs[at, tokenizer.vocab[one]] for at, one in enumerate(option)) for option in example.options]
        assert np.diff(row[: len(expected)]) == pytest.approx(np.diff(expected), abs=1e-4)
    assert found[1, 2] == -np.inf


def test_unpadded_gradients_equal_the_stock_models(settings):
    found, expected = (logits_and_gradients(*settings, f"train.unpad={flag}") for flag in ("true", "false"))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)


def test_it_learns_with_fewer_layers_and_predicts_again(train, cli, settings):
    run = train("chid", *settings, "model.num_layers=1", "train.epochs=8", "train.lr=1e-2", "data.limit_dev=0")
    assert sum(logged(run, "loss")[-3:]) < sum(logged(run, "loss")[:3]) / 2
    expected = (run.path / "chid11_predict.json").read_bytes()
    assert cli("predict", run.path).status == 0
    assert (run.path / "chid11_predict.json").read_bytes() == expected


@pytest.mark.parametrize(
    ("family", "message"),
    [
        ("bert", "likely random"),
        ("electra", "no pretrained head"),
        ("xlm-r", "one token for each character"),
        ("xlnet", "one token for each character"),
    ],
)
def test_unfit_encoders_are_refused(refusal, settings, checkpoint, family, message):
    assert message in refusal(*settings, f"model.path={checkpoint(family)}")


def test_candidates_of_several_lengths_are_refused(settings):
    with pytest.raises(UserError, match="those of a differ"):
        assemble(*settings)[0].head.encode([BlankExample("a", ("", ""), 0, ("我", "他们"), 0)])


def test_the_fast_experiment_uses_it_for_chid_and_onepass_for_c3(cli, tiny, pretrained, tmp_path):
    finished = cli("experiment=clue11-fast", *tiny, f"model.path={pretrained}", "submit.unofficial=true")
    assert finished.status == 0, finished.err
    heads = {run.result()["task"]: run.result()["head"] for run in find_runs([tmp_path / "outputs"])}
    assert (len(heads), heads["chid"], heads["c3"]) == (9, "cloze", "onepass")
