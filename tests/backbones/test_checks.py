"""A checkpoint loads rightly, or its fault is named before any training."""

import codecs
import json
import random
import shutil
import string

import pytest
import torch
import transformers
from safetensors.torch import load, save_file

from clue_ft.backbones.checkpoint import locate
from clue_ft.backbones.registry import open_backbone
from clue_ft.config.schema import ModelConfig
from clue_ft.utils.errors import UserError
from tests.checkpoints import SIZE, VOCABULARY, edit_config

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 411553788\n"
WITH_SEPARATORS = [*VOCABULARY[:20], "\u2028", *VOCABULARY[20:90], "##\u2028", *VOCABULARY[90:]]


@pytest.fixture
def copy(checkpoint, tmp_path):
    return lambda family="bert": shutil.copytree(checkpoint(family), tmp_path / family)


def opened(folder, **settings):
    model = ModelConfig(path=str(folder), **settings)
    return open_backbone(locate(model), model)


def write_vocabulary(folder, lines, embeddings=None):
    (folder / "vocab.txt").write_bytes("".join(f"{line}\n" for line in lines).encode())
    if embeddings:
        edit_config(folder, vocab_size=embeddings)


def test_a_vocabulary_that_lost_or_gained_lines_anywhere_is_refused(copy):
    folder, draw = copy(), random.Random(0)
    for _ in range(40):
        lines, count = list(VOCABULARY), draw.randint(1, 7)
        at = draw.randrange(len(lines) - count)
        lines[at : at + count] = draw.choice([[], [""] * count + lines[at : at + count], lines[at : at + count] * 2])
        write_vocabulary(folder, lines)
        with pytest.raises(UserError, match="vocabulary"):
            opened(folder)


@pytest.mark.parametrize("embeddings", [len(WITH_SEPARATORS), 192, 200])
@pytest.mark.parametrize(
    "edit",
    [lambda text: text.splitlines(), lambda text: [line for line in text.split("\n") if line.strip()]],
    ids=["split", "dropped"],
)
def test_an_editors_trace_is_found_even_under_padded_embeddings(copy, embeddings, edit):
    folder = copy()
    write_vocabulary(folder, WITH_SEPARATORS, embeddings)
    assert opened(folder).tokenizer.id_of("z") == WITH_SEPARATORS.index("z")
    write_vocabulary(folder, edit("\n".join(WITH_SEPARATORS)))
    with pytest.raises(UserError, match=r"another's id|gained lines"):
        opened(folder)


def test_recorded_ids_show_a_shift_under_padded_embeddings(copy):
    folder = copy()
    recorded = {"added_tokens_decoder": {"2": {"content": "[UNK]", "special": True}}}
    (folder / "tokenizer_config.json").write_text(json.dumps(recorded))
    write_vocabulary(folder, VOCABULARY, 192)
    opened(folder)
    write_vocabulary(folder, [token for token in VOCABULARY if token != "[unused1]"])
    with pytest.raises(UserError, match=r"gives \[UNK\] the id 1, and the tokenizer was saved with 2"):
        opened(folder)


@pytest.mark.parametrize(
    "save",
    [
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data + b"\n\n",
        lambda data: data.rstrip(b"\n"),
        lambda data: data.replace("\u2028".encode(), b""),
    ],
    ids=["bom", "crlf", "blank lines at the end", "no last line end", "trailing space stripped"],
)
def test_a_vocabulary_as_editors_save_it_gives_the_same_ids(copy, save, tmp_path):
    folder = copy()
    write_vocabulary(folder, WITH_SEPARATORS, len(WITH_SEPARATORS))
    (folder / "vocab.txt").write_bytes(save((folder / "vocab.txt").read_bytes()))
    opened(folder).tokenizer.save(tmp_path / "saved")
    for tokenizer in (opened(folder).tokenizer, opened(folder, tokenizer=str(tmp_path / "saved")).tokenizer):
        assert [tokenizer.id_of(token) for token in VOCABULARY] == list(map(WITH_SEPARATORS.index, VOCABULARY))


@pytest.mark.parametrize("family", ["bert", "xlm-r", "qwen2"])
def test_another_models_smaller_vocabulary_is_refused(copy, family):
    edit_config(folder := copy(family), vocab_size=1024)
    with pytest.raises(UserError, match="cut short or another model's"):
        opened(folder)


def test_an_edit_to_a_vocab_txt_that_is_not_read_is_refused(copy):
    folder = copy()
    opened(folder).tokenizer.save(folder)
    write_vocabulary(folder, VOCABULARY[:-3])
    assert opened(folder).tokenizer.id_of(VOCABULARY[-1]) == len(VOCABULARY) - 1
    write_vocabulary(folder, [token.replace("[unused1]", "龘") for token in VOCABULARY])
    with pytest.raises(UserError, match=r"vocab\.txt has 龘"):
        opened(folder)


def test_a_cased_vocabulary_is_not_lower_cased_for_want_of_its_settings(copy):
    folder, cased = copy(), [*VOCABULARY, *string.ascii_uppercase]
    write_vocabulary(folder, cased, len(cased))
    assert opened(folder).tokenizer.ids(["Q"]) == [[cased.index("Q")]]
    (folder / "tokenizer_config.json").unlink()
    with pytest.raises(UserError, match=r"Set model\.lower_case=false"):
        opened(folder)
    assert opened(folder, lower_case=False).tokenizer.ids(["Q"]) == [[cased.index("Q")]]


def test_merges_that_are_cut_short_or_missing_are_refused(copy):
    folder = copy("gpt2")
    transformers.AutoTokenizer.from_pretrained(folder).backend_tokenizer.model.save(str(folder))
    expected = opened(folder).tokenizer.ids(["我们 entail"])
    (folder / "tokenizer.json").unlink()
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "GPT2Tokenizer"}')
    assert opened(folder).tokenizer.ids(["我们 entail"]) == expected
    merges = (folder / "merges.txt").read_bytes().splitlines(keepends=True)
    for damage in (lambda file: file.write_bytes(b"".join(merges[:100])), lambda file: file.unlink()):
        damage(folder / "merges.txt")
        with pytest.raises(UserError, match=r"merges"):
            opened(folder)


@pytest.mark.parametrize("family", ["bert", "xlm-r", "modernbert"])
def test_added_tokens_need_embeddings(copy, family):
    folder = copy(family)
    stock = opened(folder).tokenizer.hf_tokenizer
    stock.add_tokens(["花呗", "借呗"])
    stock.save_pretrained(folder)
    with pytest.raises(UserError, match=r"花呗, 借呗.*resize_token_embeddings"):
        opened(folder)
    model = transformers.AutoModel.from_pretrained(folder)
    model.resize_token_embeddings(len(stock), mean_resizing=False)
    model.save_pretrained(folder)
    backbone = opened(folder)
    assert len(stock) - 1 in backbone.tokenizer.ids(["借呗"])[0]
    assert backbone.load().get_input_embeddings().num_embeddings == len(stock)


def test_a_decoder_pads_with_a_token_that_has_an_embedding(copy, train):
    folder = copy("gpt2")
    stock = transformers.AutoTokenizer.from_pretrained(folder)
    stock.add_special_tokens({"extra_special_tokens": [f"<{number}>" for number in range(8)]})
    stock.add_special_tokens({"pad_token": "<pad>"})
    stock.save_pretrained(folder)
    assert transformers.AutoConfig.from_pretrained(train("tnews", f"model.path={folder}").model).pad_token_id == 1


def test_as_is_settles_a_doubt_and_the_run_opens_without_it(copy, refusal, tiny, train, cli, data_dir):
    write_vocabulary(folder := copy(), VOCABULARY[:-3])
    assert "model.as_is=true" in refusal("task=tnews", *tiny, f"model.path={folder}")
    run = train("tnews", f"model.path={folder}", "model.as_is=true")
    assert cli("predict", run.path, "--input", data_dir / "tnews_public/dev.json").status == 0


@pytest.mark.parametrize(
    ("family", "name"),
    [
        ("bert", "model.safetensors"),
        ("bert", "vocab.txt"),
        ("bert", "config.json"),
        ("bert", "tokenizer_config.json"),
        ("xlnet", "pytorch_model.bin"),
        ("xlnet", "spiece.model"),
        ("qwen2", "tokenizer.json"),
        ("qwen2", "generation_config.json"),
    ],
)
def test_a_file_that_is_not_what_its_name_says_is_named(copy, family, name):
    file = copy(family) / name
    whole = file.read_bytes()
    for content, message in [
        (POINTER.encode(), f"{name} is a Git LFS pointer"),
        (b"<!DOCTYPE html>\n<html>", f"{name} is a web page"),
        (whole[: len(whole) * 2 // 3], "cut short|vocabulary"),
        (b"", "cut short|vocabulary"),
    ]:
        file.write_bytes(content)
        with pytest.raises(UserError, match=message):
            opened(file.parent).load()
    file.unlink()
    file.symlink_to("../../blobs/gone")
    with pytest.raises(UserError, match=f"{name} is a link"):
        opened(file.parent)


def test_each_shard_is_checked(copy):
    folder = copy()
    model = transformers.AutoModel.from_pretrained(folder)
    (folder / "model.safetensors").unlink()
    model.save_pretrained(folder, max_shard_size="30KB")
    opened(folder).load()
    last = max(folder.glob("model-*.safetensors"))
    for damage, message in [
        (lambda: last.write_text(POINTER), f"{last.name} is a Git LFS pointer"),
        (last.unlink, f"lacks {last.name}"),
        (lambda: (folder / "model.safetensors.index.json").write_text("{"), "does not list the shards"),
    ]:
        damage()
        with pytest.raises(UserError, match=message):
            opened(folder)


def test_an_adapter_is_named_alone_beside_weights_and_inside_them(copy, tmp_path):
    import peft

    folder = copy()
    adapted = peft.get_peft_model(
        transformers.AutoModel.from_pretrained(folder), peft.LoraConfig(r=2, target_modules=["query"])
    )
    save_file(adapted.state_dict(), folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(UserError, match="saved with a PEFT adapter in place"):
        opened(folder).load()
    for place in (tmp_path / "adapter", folder):
        adapted.save_pretrained(place, save_embedding_layers=False)
        with pytest.raises(UserError, match="holds a PEFT adapter"):
            opened(place)


@pytest.mark.parametrize("auto_class", [None, transformers.AutoModelForSequenceClassification])
@pytest.mark.parametrize("family", ["bert", "electra", "gpt2"])
def test_layers_that_the_config_leaves_out_are_refused(copy, family, auto_class):
    edit_config(folder := copy(family), **{"n_layer" if family == "gpt2" else "num_hidden_layers": 1})
    with pytest.raises(UserError, match=r"have 2 layers, and its config\.json says 1"):
        opened(folder).load(auto_class)
    assert opened(folder, as_is=True).load(auto_class).config.num_hidden_layers == 1


def test_weights_without_numbers_are_refused(copy):
    file = copy() / "model.safetensors"
    whole = file.read_bytes()
    file.write_bytes(whole[: len(whole) * 3 // 4].ljust(len(whole), b"\0"))
    with pytest.raises(UserError, match="unfinished download"):
        opened(file.parent).load()
    tensors = load(whole)
    tensors["bert.embeddings.LayerNorm.bias"][3] = torch.nan
    save_file(tensors, file, {"format": "pt"})
    with pytest.raises(UserError, match=r"NaN or infinity, in embeddings\.LayerNorm\.bias"):
        opened(file.parent).load()


@pytest.mark.parametrize(
    "auto_class", [transformers.AutoModelForSequenceClassification, transformers.AutoModelForMaskedLM]
)
def test_roformers_table_of_positions_is_rebuilt(copy, auto_class):
    folder, table = copy("roformer"), "roformer.encoder.embed_positions.weight"
    tensors = torch.load(folder / "pytorch_model.bin")
    expected = tensors.pop(table)
    torch.save(tensors, folder / "pytorch_model.bin")
    model = opened(folder, words=True).load(auto_class, pretrained_head=auto_class is transformers.AutoModelForMaskedLM)
    assert torch.equal(model.state_dict()[table], expected)


def test_a_decoder_with_berts_vocabulary_scores_but_does_not_write(copy, refusal, tiny, train):
    folder = copy()
    config = transformers.GPT2Config(vocab_size=len(VOCABULARY), **SIZE)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    model = f"model.path={folder}"
    message = refusal("task=cmrc", *tiny, model, "head=generate", "head.max_new_tokens=5")
    assert "needs a tokenizer that can write an answer" in message
    assert train("cmrc", model, "head=span").finished
    scored = ["task=afqmc", *tiny, model, "head=likelihood"]
    assert "cannot spell the label words '龘'" in refusal(*scored, "head.words=[是,龘]")
    assert "reads 'No' as it does another" in refusal(*scored, "head.words=[No,no]")
    assert train("afqmc", model, "head=likelihood", "head.words=[不,是]").finished
