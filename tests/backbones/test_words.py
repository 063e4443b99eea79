import numpy as np
import pytest
import torch
import transformers
import yaml
from hypothesis import given
from hypothesis import strategies as st

from clue_ft.backbones.tokenizer_loading import load_tokenizer
from clue_ft.config.schema import ModelConfig
from tests.backbones.test_encoder import stock_logits
from tests.checkpoints import WORD_FAMILIES, WORDS
from tests.helpers import read


@pytest.fixture(scope="module")
def tokenizer(checkpoint):
    folder = checkpoint("wobert")
    return load_tokenizer(folder, ModelConfig(words=True), transformers.AutoConfig.from_pretrained(folder))


def test_known_words_stay_whole_and_others_fall_apart(tokenizer):
    (tokens,) = tokenizer.tokens(["😀我们 在小镇学习GPU[SEP]"])
    expected = "[UNK] 我们 在 小 镇 学习 g ##p ##u [ s ##e ##p ]"
    assert " ".join(tokenizer.hf_tokenizer.convert_ids_to_tokens(tokens.ids)) == expected
    assert tokens.offsets[:6] == [(0, 1), (1, 3), (4, 5), (5, 6), (6, 7), (7, 9)]


@given(st.lists(st.sampled_from([*WORDS, *"小镇的 \n，😀\u200b龘", "Ab1"])).map("".join))
def test_offsets_point_at_each_tokens_own_characters(tokenizer, text):
    (tokens,) = tokenizer.tokens([text])
    pieces = [text[start:end].lower() for start, end in tokens.offsets]
    assert "".join(pieces) == "".join(text.lower().replace("\u200b", "").split())
    for piece, token in zip(pieces, tokenizer.hf_tokenizer.convert_ids_to_tokens(tokens.ids), strict=True):
        assert token.removeprefix("##") in (piece, "[UNK]")
    assert tokenizer.ids([text]) == [tokens.ids]


@pytest.mark.parametrize("family", WORD_FAMILIES)
def test_every_head_trains_and_plain_transformers_reads_the_same_words(train, cli, checkpoint, data_dir, family):
    settings = [f"model.path={checkpoint(family)}", "model.words=true", "data.max_length=256"]
    runs = {task: train(task, *settings) for task in ("ocnli", "cmrc", "c3")}
    assert runs["c3"].result()["unpadded"] == (family == "wobert")
    stock = transformers.AutoTokenizer.from_pretrained(runs["cmrc"].model)
    assert stock.tokenize("我们在小镇学习") == ["我们", "在", "小", "镇", "学习"]
    examples = read("ocnli", data_dir / "ocnli_public/dev.json").examples
    with torch.no_grad():
        expected = np.stack([stock_logits("ocnli", runs["ocnli"].model, example) for example in examples])
    assert np.load(runs["ocnli"].scores_file("dev"))["logits"] == pytest.approx(expected, abs=1e-4)
    again = cli("predict", runs["cmrc"].path, "--input", data_dir / "cmrc2018_public/dev.json").out
    assert again == runs["cmrc"].dev_predictions.read_text(encoding="utf-8")


def test_no_silent_fall_back_to_characters(refusal, tiny, checkpoint):
    words = f"model.path={checkpoint('roformer')}"
    assert "Set model.words=true" in refusal("task=tnews", *tiny, words)
    assert "has none" in refusal("task=tnews", *tiny, "model.words=true")
    assert "one token for each character" in refusal("task=chid", "head=cloze", *tiny, words, "model.words=true")


def test_a_run_from_before_the_key_still_reads_characters(train, cli, checkpoint, data_dir):
    run = train("cmrc", f"model.path={checkpoint('wobert')}", "model.words=false")
    config = yaml.safe_load(run.config_file.read_text(encoding="utf-8"))
    del config["model"]["words"]
    run.config_file.write_text(yaml.safe_dump(config), encoding="utf-8")
    again = cli("predict", run.path, "--input", data_dir / "cmrc2018_public/dev.json").out
    assert again == run.dev_predictions.read_text(encoding="utf-8")
