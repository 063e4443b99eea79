"""The usual heads on a decoder, and the places where `transformers` would be silently wrong."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers

from tests.helpers import logged, weights
from tests.training.test_recovery import terminate_at


@pytest.mark.parametrize(
    ("family", "task", "more"),
    [
        ("qwen2", "tnews", "train.fgm=0.1"),
        ("qwen3", "c3", "train.lora=2"),
        ("llama", "cmrc", "train.activation_checkpointing=true"),
        ("gpt2", "cluener", "train.lora=2"),
        ("mistral", "stsb", "train.freeze=1"),
        ("qwen2", "ocnli", "head=likelihood"),
    ],
)
def test_packed_training_is_padded_training(train, checkpoint, family, task, more):
    words = [f"model.path={checkpoint(family)}", "model.dropout=0", "train.max_steps=3", more]
    packed, padded = (train(task, *words, f"train.unpad={on}") for on in (True, False))
    assert [run.result()["unpadded"] for run in (packed, padded)] == [True, False]
    np.testing.assert_allclose(logged(packed, "loss"), logged(padded, "loss"), rtol=1e-4)
    assert packed.result()["dev"] == pytest.approx(padded.result()["dev"], abs=1e-2)


def test_a_span_model_starts_from_the_checkpoints_weights_in_fp32_and_reloads_with_its_own(train, checkpoint):
    run = train("cmrc", f"model.path={checkpoint('qwen2')}", "train.epochs=0")
    first, saved = (transformers.AutoModel.from_pretrained(folder) for folder in (checkpoint("qwen2"), run.model))
    assert (first.dtype, saved.dtype) == (torch.bfloat16, torch.float32)
    torch.testing.assert_close(saved.state_dict(), first.float().state_dict())


def test_weights_that_would_stay_random_are_an_error(refusal, tiny, checkpoint):
    assert "weights random" in refusal("task=tnews", *tiny, f"model.path={checkpoint('qwen2')}", "model.type=qwen3")


@pytest.mark.parametrize(("family", "task"), [("gpt2", "afqmc"), ("qwen2", "cmrc"), ("llama", "c3")])
def test_an_export_agrees_though_the_checkpoint_had_no_padding_token(finetune, checkpoint, family, task):
    run = finetune(task, checkpoint(family))
    folder = run.export("model")  # which checks itself
    if task == "afqmc":
        pairs, pipeline = (
            [("我", "他们的"), ("我们在这个中国", "是")],
            transformers.pipeline("text-classification", str(folder)),
        )
        found = pipeline([{"text": text, "text_pair": pair} for text, pair in pairs], batch_size=2)
        assert [one["score"] for one in found] == pytest.approx(
            [p["probability"] for p in run.predict(pairs, True)], abs=1e-4
        )


def test_a_resumed_run_is_exact_with_a_plug_in(cli, train, tiny, checkpoint, monkeypatch):
    words = [f"model.path={checkpoint('gpt2')}", "head=likelihood", "loss._target_=examples.focal_loss.focal_loss"]
    unbroken = train("ocnli", *words, "output_dir=unbroken")
    with monkeypatch.context() as patch:
        terminate_at(patch, 2)
        assert cli("task=ocnli", *tiny, *words).status > 128
    assert weights(train("ocnli", *words)) == weights(unbroken)


def test_a_model_beyond_the_machines_memory_is_refused(refusal, tiny, checkpoint, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=1000))
    assert "Use a smaller model" in refusal("task=tnews", *tiny, f"model.path={checkpoint('qwen2')}")
