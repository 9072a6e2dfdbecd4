"""Reading what is written in invisible characters."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import permutations

from llmscope.schema.results import label

TAG_BASE = 0xE0000
COMMON = frozenset(" etaoinshrdlu")


def from_tags(tags: str) -> str | None:
    """Each tag mirrors an ASCII character. Two others, U+E0001 and U+E007F, only open and close a run."""
    return "".join([chr(ord(tag) - TAG_BASE) for tag in tags if tag not in "\U000e0001\U000e007f"]) or None


def from_selectors(selectors: str) -> str:
    """There are 256 variation selectors, in a block of 16 and a block of 240: one for each byte."""
    return label(bytes(code - 0xFE00 if code < 0x10000 else code - 0xE0100 + 16 for code in map(ord, selectors)))


def from_digits(run: str) -> str | None:
    """The text that a run spells as digits in base 2 or 4, if it spells any.

    No standard says which character is which digit, so each way is tried, and the most English wins.
    """
    readable = (text for text in _readings(run) if text.strip() and "".join(text.split()).isprintable())
    return max(readable, key=_likeness, default=None)


def _likeness(text: str) -> tuple[float, float]:
    return sum(map(str.isascii, text)) / len(text), sum(map(COMMON.__contains__, text.lower())) / len(text)


def _readings(run: str) -> Iterator[str]:
    symbols = sorted(set(run))
    for order in permutations(symbols) if 2 <= len(symbols) <= 4 else ():
        digits = run.translate(dict(zip(map(ord, order), "01 " if len(order) == 3 else "0123", strict=False)))
        base = 4 if len(order) == 4 else 2
        if " " in digits:  # a third character divides the numbers, or frames them
            with suppress(ValueError, OverflowError):
                if min(map(len, digits.split())) >= 4:
                    yield "".join([chr(int(number, 2)) for number in digits.split()])
            digits = digits.replace(" ", "")
        bits = len(digits) * base // 2
        if bits % 8 == 0:
            data = int(digits, base).to_bytes(bits // 8)
            # Nearly any bytes are valid UTF-16, so it needs the sign of an ASCII character.
            with suppress(UnicodeError):
                yield data.decode("utf-16-be" if 0 in data[::2] else "utf-8")
        if base == 2 and bits % 7 == 0 and bits > 14:
            yield "".join([chr(int(digits[at : at + 7], 2)) for at in range(0, bits, 7)])
