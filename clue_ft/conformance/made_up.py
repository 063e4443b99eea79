"""Tiny random models, and random examples for any task."""

import string
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch
import transformers

from clue_ft.backbones.quiet import quiet_transformers
from clue_ft.config.schema import TaskConfig
from clue_ft.data.examples import BlankExample, ChoiceExample, Example, Mention, SpanExample, TaggedExample, TextExample

# The 3,755 commonest characters are the first level of GB 2312.
_HANZI = bytes(byte for row in range(0xB0, 0xD8) for cell in range(0xA1, 0xFF) for byte in (row, cell))[:-10].decode(
    "gbk"
)
_SIZE: dict[str, Any] = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 4,
    "num_attention_heads": 2,
    "initializer_range": 0.2,  # large, so that a fault in the inputs shows in the outputs
}


@quiet_transformers()
def write_encoder(folder: Path, **settings: Any) -> None:
    """A BERT with a masked-LM head. `settings` go into its config."""
    latin = string.ascii_lowercase + string.digits
    specials = ["[PAD]", "[unused1]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    vocabulary = [*specials, *_HANZI, *latin, *(f"##{one}" for one in latin), *string.punctuation, *"，。？；：、"]
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(vocabulary), **_SIZE, **settings)
    transformers.BertForPreTraining(config).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(vocabulary), encoding="utf-8")


@quiet_transformers()
def write_decoder(folder: Path) -> None:
    """A Llama whose tokens are bytes."""
    backend = tokenizers.ByteLevelBPETokenizer()
    backend.train_from_iterator([""], special_tokens=["<end>"], show_progress=False)
    whole = tokenizers.Tokenizer.from_str(backend.to_str())
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=whole, eos_token="<end>")
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), bos_token_id=0, eos_token_id=0, **_SIZE)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)


def random_examples(task: TaskConfig, count: int, first_id: int, same_length: bool = False) -> list[Example]:
    """Unless they have the `same_length`, the last is long enough to be cut or to need several windows."""
    random = np.random.RandomState(first_id)
    lengths = [12] * count if same_length else [*random.randint(6, 24, count - 1).tolist(), 90]
    return [_example(task, first_id + row, length, random) for row, length in enumerate(lengths)]


def _example(task: TaskConfig, number: int, length: int, random: np.random.RandomState) -> Example:
    def text(size: int) -> str:
        return "".join(random.choice(list(_HANZI[:200]), size))

    main = text(length)
    label = task.labels[number % len(task.labels)] if task.labels else ""
    options = tuple(text(4) for _ in range(3))
    if task.reader in ("blanks", "one_blank"):
        return BlankExample(f"#idiom{number}#", (main[:3], main[3:]), 0, options, number, number % 3)
    if task.answer == "option":
        return ChoiceExample(number, main, text(4), options, number % 3)
    if task.answer == "text":
        return SpanExample(str(number), text(4), main, (main[2:5],), (2, 5))
    if task.answer == "mentions":
        return TaggedExample(number, main, (Mention(1, 4, label, main[1:4]),))
    gold: Any = {"number": float(number % 5), "labels": (label,)}.get(task.answer, label)
    return TextExample(number, main, text(length // 2) if "pair" in task.fields else None, label=gold)
