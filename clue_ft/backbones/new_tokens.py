"""`model.add_tokens`: new vocabulary, each entry starting from the mean of the pieces that spelt it before."""

from collections.abc import Sequence
from typing import Any

import tokenizers
import torch

from clue_ft.backbones.quiet import quiet_transformers
from clue_ft.backbones.tokenizer import Tokenizer
from clue_ft.utils.errors import UserError


def add_tokens(tokenizer: Tokenizer, entries: Sequence[str]) -> dict[int, list[int]]:
    """Add the entries that are not one token yet. Returns each one's id, with the ids of its old pieces."""
    if entries and tokenizer.reads_words:
        raise UserError("model.add_tokens cannot go with model.words, since jieba decides where those words end.")
    stock = tokenizer.hf_tokenizer
    is_wordpiece = isinstance(stock.backend_tokenizer.model, tokenizers.models.WordPiece)
    spelt = dict(zip(tokenizer.converted(list(entries)), tokenizer.ids(entries), strict=True))
    pieces: dict[int, list[int]] = {}
    for entry, ids in spelt.items():
        if not ids or entry != entry.strip():
            raise UserError(f"model.add_tokens has {entry!r}, which is empty or has white space at an end.")
        if entry in stock.all_special_tokens:
            raise UserError(f"model.add_tokens has {entry}, a special token, which no text may stand for.")
        if _is_one_token(tokenizer, entry):  # also if it differs from an earlier entry in case alone
            continue
        size = len(stock)
        # `app` must not be found inside `apple`, but `<e1>` must be before it.
        # Only BERT's normalizer puts a boundary beside a Chinese character.
        whole_word = is_wordpiece and entry.isascii() and (entry[0] + entry[-1]).isalnum()
        stock.add_tokens([tokenizers.AddedToken(entry, single_word=whole_word, normalized=True)])
        if len(stock) > size:
            pieces[stock.convert_tokens_to_ids(entry)] = ids
    tokenizer.refresh()
    return pieces


def _is_one_token(tokenizer: Tokenizer, entry: str) -> bool:
    ids = tokenizer.hf_tokenizer.encode(entry, add_special_tokens=False)
    return len(ids) == 1 and ids[0] != tokenizer.hf_tokenizer.unk_token_id


@quiet_transformers()
@torch.no_grad()
def embed_tokens(model: Any, pieces: dict[int, list[int]]) -> None:
    """Give each new token a row in the embeddings, and in any language-model head."""
    if not pieces:
        return
    size = max(pieces) + 1
    if size > model.get_input_embeddings().num_embeddings:  # some checkpoints have spare rows
        with torch.random.fork_rng([]):  # so that the new head's weights do not depend on the tokens
            model.resize_token_embeddings(size, mean_resizing=False)
    tables = [model.get_input_embeddings().weight]
    if (output := model.get_output_embeddings()) is not None:
        tables += output.parameters()
    for table in tables:
        for token, ids in pieces.items():
            table[token] = table[ids].mean(dim=0)
