"""A word means the word: where a space belongs when one is looked up or joined to a text."""

import unicodedata

# Blocks of the scripts that are written without spaces, with their punctuation.
_UNSPACED = (
    (0x0E00, 0x0FFF),  # Thai, Lao, Tibetan
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x2E80, 0x312F),  # CJK radicals and punctuation, kana, bopomofo
    (0x31F0, 0x9FFF),  # Han
    (0xF900, 0xFAFF),
    (0xFF00, 0xFF9F),  # full-width forms, half-width kana
    (0x20000, 0x323AF),
)
_CLINGING = ".,;:!?%…'/‐‑،؛؟।॥"
_OPENING = "¿¡"


def _unspaced(char: str) -> bool:
    return any(low <= ord(char) <= high for low, high in _UNSPACED)


def _opens(text: str) -> bool:
    """Whether the text ends in an opening bracket or quote."""
    if text[-1] in "\"'":  # a straight quote opens if no word ends just before it
        rest = text.rstrip("\"'")
        return not rest or rest[-1].isspace() or _opens(rest)
    return text[-1] in _OPENING or unicodedata.category(text[-1]) in ("Ps", "Pi")


def _clings(word: str) -> bool:
    """Whether the word starts with punctuation that goes right after what is before it."""
    if word[0] in '"-–—':  # alone they close or join; before letters they open, or are a sign
        return not word[1:2].isalnum()
    return word[0] in _CLINGING or unicodedata.category(word[0]) in ("Pe", "Pf")


def space_between(before: str | None, word: str) -> str:
    """The space, or nothing, that goes before `word`. With `before` None, it is somewhere in running text."""
    if not word or word[0].isspace() or _clings(word) or _unspaced(word[0]):
        return ""
    if before is not None and (not before or before[-1].isspace() or _opens(before) or _unspaced(before[-1])):
        return ""
    return " "
