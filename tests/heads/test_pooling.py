import pytest
import torch

import clue_ft
from tests.helpers import assemble, json_lines


@pytest.mark.parametrize("family", ["bert", "xlnet"])  # XLNet pads on the left
@pytest.mark.parametrize(("mode", "pool"), [("mean", torch.mean), ("max", torch.amax)])
def test_pooling_sees_each_texts_own_tokens(tiny, checkpoint, family, mode, pool):
    predictor, examples = assemble("task=tnews", *tiny, f"model.path={checkpoint(family)}", f"head.pooling={mode}")
    found, model = predictor(examples, "dev").logits, predictor.model.module
    for feature, logits in zip(predictor.head.encode(examples), found, strict=True):
        hidden = model.base_model(**predictor.head.collate([feature])["inputs"])[0][0]
        assert model.head.classifier(pool(hidden, 0)).tolist() == pytest.approx(logits, abs=1e-5)


@pytest.mark.parametrize("method", ["train.lora=2", "train.ema=0.9"])
def test_a_pooled_run_opens_without_trust(train, data_dir, method):
    run = train("ocnli", "head.pooling=mean", "train.epochs=8", "train.lr=1e-2", method)
    expected = [row["label"] for row in json_lines(run.path / "ocnli_50k_predict.json")]
    assert len(set(expected)) > 1
    assert clue_ft.load(run.path).predict(data_dir / "ocnli_public/test.json") == expected
