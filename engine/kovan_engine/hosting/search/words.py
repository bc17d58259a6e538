"""What a search takes for a word, and the hashes by which words are indexed."""

import re
from collections.abc import Collection, Iterable
from unicodedata import normalize
from zlib import crc32

# Thai, Chinese and Japanese are written without spaces, so each of their characters is a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"[^\W_{_UNSPACED}]"
# The vowel signs of India's scripts are no letters to `\w`, yet belong to the word.
_WORD = re.compile(rf"{_LETTER}+(?:[\u0900-\u0963\u0971-\u0df3]{_LETTER}*)*|[{_UNSPACED}]")


class Query:
    """Terms are separated by spaces, and each must be in some text. A term's words must follow each other there."""

    def __init__(self, text: str) -> None:
        self._terms = [words for term in text.split() if (words := _words(term))]
        self.is_signs_alone = bool(text.split()) and not self._terms  # which nothing has

    def __bool__(self) -> bool:
        return bool(self._terms)

    def hashes(self) -> list[int]:
        """That a group must have. Pairs come first, since they are rarer than words."""
        hashed = [_hashes(words) for words in self._terms]
        return [each for _, pairs in hashed for each in pairs] + [words[0] for words, _ in hashed if len(words) == 1]

    def is_in(self, texts: Collection[str]) -> bool:
        return all(any(_has(text, words) for text in texts) for words in self._terms)


def hashes_in(texts: Iterable[str]) -> set[int]:
    """Of each word, and of each two in a row: the parts of 2024-01-17 are common where the whole is not."""
    words, pairs = _hashes(_words(" ".join(texts)))
    return {*words, *pairs}


def hash_of_column(name: str, value: str) -> int:
    return crc32(f"{name} {value}".encode(errors="replace"))


def _folded(text: str) -> str:
    """In one case and one encoding. Turkish pairs its two letters i with other capitals, so all count as one."""
    return normalize("NFC", text.casefold()).replace("i\N{COMBINING DOT ABOVE}", "i").replace("ı", "i")


def _words(text: str) -> list[str]:
    return _WORD.findall(_folded(text))


def _has(text: str, words: list[str]) -> bool:
    folded = _folded(text)
    return words[-1] in folded and f" {' '.join(words)} " in f" {' '.join(_WORD.findall(folded))} "


def _hashes(words: list[str]) -> tuple[list[int], list[int]]:
    """They are stored, so a change here needs a migration that empties the index."""
    encoded = " ".join(words).encode().split()
    alone = list(map(crc32, encoded))
    return alone, list(map(crc32, encoded[1:], alone))
