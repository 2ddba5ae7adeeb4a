"""Texts as padded rows of word numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

UNKNOWN = "<unknown>"  # Number 0. No text splits into a word like it.
# Scripts without spaces between words, where each character counts as one: Thai and Lao, Myanmar,
# Khmer, kana and Han.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
LINE_BREAK = re.compile(r"<br\s*/?>")
MAX_WORDS = 400
PADDED_LENGTHS = 7  # With two batch sizes, that many shapes fit a compiled function's 16 plans.


@cache
def _word() -> re.Pattern[str]:
    # To `re`, the vowel signs of Indic scripts are not letters.
    marks = "".join(c for c in map(chr, range(0x10000)) if unicodedata.category(c)[0] == "M")
    letters = f"[^\\W{UNSPACED}]+"
    return re.compile(f"{letters}(?:[{marks}]+(?:{letters})?|'{letters})*|\\S")


def split_words(text: str) -> list[str]:
    """Words and punctuation marks, in lower case. Stored vocabularies depend on this rule."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    return _word().findall(LINE_BREAK.sub(" ", text))


def choose_vocabulary(texts: Iterable[str], size: int) -> tuple[str, ...]:
    """UNKNOWN, then the commonest words. Those seen once stay unknown, so that it gets trained."""
    counts = Counter[str]()
    for text in texts:
        counts.update(split_words(text))
    ranked = sorted(counts, key=lambda word: (-counts[word], word))
    return (UNKNOWN, *(word for word in ranked[: size - 1] if counts[word] > 1))


class WordEncoder:
    def __init__(self, vocabulary: Sequence[str], max_words: int) -> None:
        self._numbers = {word: number for number, word in enumerate(vocabulary)}
        self._max_words = max_words
        self._padded = [round(max_words * 0.6**step) for step in range(PADDED_LENGTHS)]

    def encode(self, text: str) -> NDArray[np.int32]:
        """A long text keeps both its ends, where people say what they think."""
        words = split_words(text) or [UNKNOWN]
        if len(words) > self._max_words:
            del words[self._max_words // 2 : -((self._max_words + 1) // 2)]
        return np.array([self._numbers.get(word, 0) for word in words], np.int32)

    def padded_length(self, length: int) -> int:
        return min(padded for padded in self._padded if padded >= length)

    def pad(self, texts: Sequence[NDArray[np.int32]]) -> tuple[NDArray[np.int64], ...]:
        """The tokens and the lengths of a batch, which has one of only a few widths."""
        lengths = np.array([len(text) for text in texts], np.int64)
        tokens = np.zeros((len(texts), self.padded_length(lengths.max())), np.int64)
        tokens[np.arange(tokens.shape[1]) < lengths[:, None]] = np.concatenate(texts)
        return tokens, lengths
