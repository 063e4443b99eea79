"""The usual heads on a decoder, and the places where `transformers` would be silently wrong."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers

from clue_ft.data.examples import SpanExample, TextExample
from tests.helpers import assemble, logged, weights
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


@pytest.mark.parametrize("unpad", [True, False])
@pytest.mark.parametrize(("config_pad", "read"), [(0, -1), (None, -2)])
def test_a_class_is_read_after_the_whole_text_in_any_batch(tiny, checkpoint, config_pad, read, unpad):
    """Though the tokenizer pads with another token than the config names, or with the one that ends each text."""
    folder = shutil.copytree(checkpoint("qwen2"), "model")
    transformers.AutoConfig.from_pretrained(folder, pad_token_id=config_pad).save_pretrained(folder)
    (tokenizer := transformers.AutoTokenizer.from_pretrained(folder, pad_token="<end>")).save_pretrained(folder)
    ours = assemble("task=tnews", *tiny, f"model.path={folder}", f"train.unpad={unpad}")[0]
    examples, model = [TextExample(0, "我"), TextExample(1, "我们在这个中国")], ours.model.module.eval()
    for example, found in zip(examples, ours(examples, "dev").logits, strict=True):
        hidden = model.model(torch.tensor([tokenizer(f"<end>{example.text}<end>").input_ids])).last_hidden_state
        np.testing.assert_allclose(found, model.score(hidden)[0, read].detach(), atol=1e-5)


@pytest.mark.parametrize("answer", ["龘", "靐龘", "entail", "😀 我"])
def test_a_span_is_whole_characters_though_a_token_is_part_of_one(tiny, checkpoint, answer):
    head = assemble("task=cmrc", *tiny, f"model.path={checkpoint('gpt2')}")[0].head
    assert len(head.tokenizer.ids(["龘"])[0]) == 3
    examples = [SpanExample(0, "是", f"我们 {answer} 齉他", (answer,), (3, 3 + len(answer)))]
    windows = head.encode(examples)
    outputs = [10.0 * (np.arange(window.tokens)[:, None] == window.target) for window in windows]
    candidates = head.scores(examples, windows, outputs).candidates[0].tolist()
    assert candidates[0] == answer
    assert all(candidate in examples[0].context for candidate in candidates)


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
