"""WordPiece over whole Chinese words, as WoBERT and RoFormer were pretrained with."""

import re
from collections.abc import Iterable, Iterator

import tokenizers

from clue_ft.data.examples import Span
from clue_ft.data.segmenter import segment

_HANZI = (
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f"  # BERT's
)
_WORD = re.compile(f"[{_HANZI}]{{2,}}")
_CHARACTER_OR_REST = re.compile(f"[{_HANZI}]|[^{_HANZI}]+")
_SHARE_OF_WORDS = 0.2  # of a vocabulary of words; one of characters has next to none


def holds_words(vocabulary: Iterable[str]) -> bool:
    found = [bool(_WORD.fullmatch(token)) for token in vocabulary]
    return sum(found) > _SHARE_OF_WORDS * len(found)


def encode_words(backend: tokenizers.Tokenizer, texts: list[str]) -> Iterator[tuple[list[int], list[Span]]]:
    """Each text's ids and offsets. `backend` must leave Chinese characters together."""
    cut = [list(_pieces(backend, text)) for text in texts]
    encodings = backend.encode_batch(
        [[piece for piece, _ in pieces] for pieces in cut], is_pretokenized=True, add_special_tokens=False
    )
    for pieces, encoding in zip(cut, encodings, strict=True):
        # Offsets count from the start of their piece.
        starts = (pieces[word][1] for word in encoding.word_ids if word is not None)
        yield encoding.ids, [(at + start, at + end) for at, (start, end) in zip(starts, encoding.offsets, strict=True)]


def _pieces(backend: tokenizers.Tokenizer, text: str) -> Iterator[tuple[str, int]]:
    """jieba's words with their starts. One that the vocabulary lacks falls apart into characters."""
    for start, end in segment(text, new_words=False):
        word = text[start:end]
        if backend.token_to_id(backend.normalizer.normalize_str(word)) is not None:
            yield word, start
        else:
            yield from ((match[0], start + match.start()) for match in _CHARACTER_OR_REST.finditer(word))
