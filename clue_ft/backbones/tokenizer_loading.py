"""Choosing a checkpoint's tokenizer by its files."""

import codecs
import json
from pathlib import Path
from typing import Any

import tokenizers
from transformers import AutoTokenizer, BertTokenizer

from clue_ft.backbones.checks.vocabulary import check_case_is_known, check_vocabulary, check_wordpiece
from clue_ft.backbones.layout import SENTENCEPIECE_FILES
from clue_ft.backbones.loading import is_decoder
from clue_ft.backbones.new_tokens import add_tokens
from clue_ft.backbones.quiet import quiet_transformers
from clue_ft.backbones.tokenizer import Tokenizer
from clue_ft.backbones.words import holds_words
from clue_ft.config.schema import ModelConfig
from clue_ft.utils.errors import UserError, first_line


@quiet_transformers()
def load_tokenizer(
    folder: Path, model: ModelConfig, model_config: Any, to_simplified: bool = False, plain_text: bool = False
) -> Tokenizer:
    # XLNet has segments but no table of them, and other families have a table of one row or none.
    has_segments = getattr(model_config, "type_vocab_size", 0) > 1 or model_config.model_type == "xlnet"
    options: dict[str, Any] = {
        "model_input_names": ["input_ids", *(["token_type_ids"] if has_segments else []), "attention_mask"],
        "split_special_tokens": True,
        "trust_remote_code": model.trust_remote_code,
    }
    try:
        # Chinese ALBERT and RoBERTa name a family whose tokenizer is not theirs, so the files decide.
        if wordpiece := _is_wordpiece(folder):
            options |= _vocabulary_behind_mark(folder)
            if model.words is not None:
                options["tokenize_chinese_chars"] = not model.words
            hf_tokenizer = BertTokenizer.from_pretrained(folder, **options)
            lower = model.lower_case
            if lower is None:  # bert-base-chinese keeps capitals, which its vocabulary lacks
                lower = hf_tokenizer.do_lower_case or "A" not in hf_tokenizer.get_vocab()
            if lower != hf_tokenizer.do_lower_case:
                hf_tokenizer = BertTokenizer.from_pretrained(folder, do_lower_case=lower, **options)
        else:
            hf_tokenizer = AutoTokenizer.from_pretrained(folder, **options)
    except Exception as error:  # the Rust tokenizers raise plain Exception
        raise UserError(f"Cannot load the tokenizer in {folder}: {first_line(error)}") from error
    if not hasattr(hf_tokenizer, "backend_tokenizer"):
        raise UserError(f"The tokenizer in {folder} gives no character offsets. Add a tokenizer.json for it.")
    if model.lower_case and not getattr(hf_tokenizer, "do_lower_case", False):
        raise UserError(f"model.lower_case needs a WordPiece vocabulary, which {folder} does not have.")
    if wordpiece:
        check_wordpiece(hf_tokenizer, folder)
    if wordpiece and model.lower_case is None:
        check_case_is_known(hf_tokenizer, folder)
    _check_words(wordpiece and holds_words(hf_tokenizer.get_vocab()), model, folder)
    if not plain_text:
        _add_missing_template(hf_tokenizer)
    tokenizer = Tokenizer(hf_tokenizer, to_simplified, bool(model.words))
    check_vocabulary(tokenizer, folder, model_config.vocab_size, is_decoder(model_config), model.as_is)
    tokenizer.new_tokens = add_tokens(tokenizer, model.add_tokens or [])
    return tokenizer


def _is_wordpiece(folder: Path) -> bool:
    if (folder / "tokenizer.json").is_file():
        model = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))["model"]
        return model.get("type", "WordPiece" if "max_input_chars_per_word" in model else None) == "WordPiece"
    return (folder / "vocab.txt").is_file() and not any((folder / name).is_file() for name in SENTENCEPIECE_FILES)


def _check_words(has_words: bool, model: ModelConfig, folder: Path) -> None:
    if has_words and model.words is None:
        raise UserError(
            f"The vocabulary in {folder} is one of Chinese words, which BERT's tokenizer would split into characters. "
            "Set model.words=true to segment with jieba, or model.words=false to use characters all the same."
        )
    if model.words and not has_words:
        raise UserError(f"model.words=true needs a WordPiece vocabulary of Chinese words, and {folder} has none.")


def _add_missing_template(hf_tokenizer: Any) -> None:
    """A tokenizer borrowed from a decoder adds no special tokens, which would run a pair of texts together."""
    if hf_tokenizer.num_special_tokens_to_add(pair=True):
        return
    first, last = (
        hf_tokenizer.cls_token or hf_tokenizer.bos_token or hf_tokenizer.eos_token,
        hf_tokenizer.sep_token or hf_tokenizer.eos_token,
    )
    if first is None or last is None:
        raise UserError(f"The tokenizer in {hf_tokenizer.name_or_path} has no token to put between two texts.")
    hf_tokenizer.backend_tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single=[first, "$A", last],
        pair=[first, "$A", last, "$B", last],
        special_tokens=[(token, hf_tokenizer.convert_tokens_to_ids(token)) for token in {first, last}],
    )


def _vocabulary_behind_mark(folder: Path) -> dict[str, Any]:
    """The tokenizer would read a byte-order mark, which Notepad adds, as a part of the first token."""
    file = folder / "vocab.txt"
    if (folder / "tokenizer.json").is_file() or not file.read_bytes().startswith(codecs.BOM_UTF8):
        return {}
    lines = file.read_text(encoding="utf-8-sig").removesuffix("\n").split("\n")
    return {"vocab": {line.rstrip(): number for number, line in enumerate(lines)}}
