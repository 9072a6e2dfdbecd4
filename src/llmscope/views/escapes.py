"""Users' and models' text made visible and harmless for a terminal."""

import re
import unicodedata
from functools import lru_cache

from llmscope.schema.results import label

# Letters and marks that Unicode calls printable but that draw nothing.
_BLANK = "\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef"
_UNUSUAL = re.compile(r"[^ -~]")
_NAMED = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}


def escape(char: str) -> str:
    code = ord(char)
    return _NAMED.get(char) or (
        f"\\x{code:02x}" if code < 0x80 else f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"
    )


def printable(text: str, keep: str = "") -> str:
    """Control and invisible characters as escapes, except those in `keep`."""

    def shown(found: re.Match[str]) -> str:
        char = found[0]
        return char if char in keep or (char.isprintable() and not re.match(f"[{_BLANK}]", char)) else escape(char)

    return _UNUSUAL.sub(shown, text)


def visible(text: str) -> str:
    """The same, with spaces as ␣ and line breaks as ↵."""
    shown = printable(text.replace(" ", "␣").replace("\n", "↵"))
    # A mark would combine with whatever happens to be drawn before it.
    return f"◌{shown}" if shown and unicodedata.category(shown[0])[0] == "M" else shown


@lru_cache(maxsize=1 << 16)
def token(piece: bytes) -> str:
    return visible(label(piece))
