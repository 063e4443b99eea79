from pathlib import Path

import numpy as np
import pytest
import torch

import clue_ft
from clue_ft.backbones import attention, unpadded
from tests.backbones.test_encoder import logits_and_gradients
from tests.checkpoints import UNPADDED
from tests.corpus import write
from tests.helpers import assemble, logged

ONEPASS = ["task=c3", "head=onepass"]


@pytest.mark.parametrize("family", UNPADDED)
def test_an_option_scores_the_same_in_any_order_and_alone(tiny, checkpoint, family):
    predictor, examples = assemble(*ONEPASS, *tiny, f"model.path={checkpoint(family)}")
    example = max(examples, key=lambda example: len(example.options))
    orders = [range(5), [3, 0, 4, 2, 1], [4], [2, 0]]
    found = predictor([example._replace(options=tuple(example.options[k] for k in order)) for order in orders], "dev")
    assert len(set(found.logits[0].round(4))) == 5
    for logits, order in zip(found.logits, orders, strict=True):
        assert logits[np.isfinite(logits)] == pytest.approx(found.logits[0, order], abs=1e-5)
    assert predictor([example._replace(passage="我们")], "dev").logits[0] != pytest.approx(found.logits[0], abs=1e-3)


def test_truncation_does_not_depend_on_the_order_either(tiny):
    predictor, _ = assemble(*ONEPASS, *tiny, "data.max_length=16")
    options = ("我们" * 20, "他", "中国" * 2)
    examples = [clue_ft.ChoiceExample(0, "书学习" * 30, "这个", each) for each in (options, options[::-1])]
    first, second = predictor(examples, "dev").logits
    assert first == pytest.approx(second[::-1], abs=1e-5)
    assert predictor.head.collate(predictor.head.encode(examples))["inputs"]["position_ids"].max() == 15


@pytest.mark.parametrize("kernel", [attention.attend_grouped, attention.attend_padded])
@pytest.mark.parametrize("family", ["bert", "albert", "xlm-r"])
def test_the_padding_free_path_equals_the_stock_model(tiny, checkpoint, monkeypatch, family, kernel):
    monkeypatch.setattr(unpadded, "attend", kernel)
    settings = [*ONEPASS, *tiny, f"model.path={checkpoint(family)}"]
    found, expected = (logits_and_gradients(*settings, f"train.unpad={flag}") for flag in ("true", "false"))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_it_learns_from_a_users_file_and_predicts(train):
    rows = "".join(f"这个{row},{'书学习,我们,A' if row % 2 else '他们,书学习,B'}\n" for row in range(30))
    write(Path("own.csv"), f"question,A,B,answer\n{rows}")
    run = train("custom", "data.train_file=own.csv", "head=onepass", "train.epochs=4", "train.precision=bf16")
    assert run.result()["score"] == 100
    assert clue_ft.load(run.path).predict([{"question": "这", "A": "我们", "B": "书学习"}]) == ["B"]


def test_methods_apply_to_it_with_and_without_padding(train):
    words = ["head=onepass", "model.dropout=0", "train.fgm=0.1", "train.label_smoothing=0.1"]
    words += ["methods.own._target_=tests.pipeline.ideas.Doubling"]
    fast, padded = (logged(train("c3", *words, f"train.unpad={on}"), "loss") for on in (True, False))
    assert fast == pytest.approx(padded, abs=1e-5)


def test_a_family_that_cannot_branch_gets_the_choice_head_and_its_run(cli, train, tiny, checkpoint):
    run = train("c3", xlnet := f"model.path={checkpoint('xlnet')}")
    said = cli(*ONEPASS, *tiny, xlnet).err
    assert "Using head=choice" in said
    assert f"{run.path.name} is finished already" in said


def test_what_it_cannot_do_is_refused(refusal, tiny):
    assert "cannot do chid" in refusal("task=chid", "head=onepass", *tiny)
