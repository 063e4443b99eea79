"""jieba's words."""

import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any

from clue_ft.data.examples import Span


def segment(text: str, new_words: bool = True) -> Iterator[Span]:
    """Every character lies in one word. Without `new_words`, only those of jieba's dictionary are joined."""
    return ((start, end) for _, start, end in _jieba().tokenize(text, HMM=new_words))


@cache
def _jieba() -> Any:
    """Our own, so that words which the caller has added to jieba's dictionary do not change a model's input."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about its escapes in strings, and pkg_resources
        import jieba

        segmenter = jieba.Tokenizer()
        # Not `initialize`, which prints, and trusts a cache of a fixed name in the shared temporary folder.
        segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(segmenter.get_dict_file())
    segmenter.initialized = True
    return segmenter
