"""Text that spells the markers with which chat templates tell one speaker from another."""

import re
from collections.abc import Iterator

from llmscope.core.hidden.suspect import Suspect

# By their first character: `re` is quickest when a pattern starts with a literal.
MARKERS = {
    "<": r"<(?:"
    r"\|[A-Za-z][A-Za-z0-9_]{2,40}\|>"  # ChatML, Llama 3, Phi, Harmony, Command R
    r"|｜[A-Za-z▁_]{3,40}｜>"  # DeepSeek
    r"|</?SYS>>"  # Llama 2
    r"|(?:start|end)_of_turn>)",  # Gemma
    "[": r"\[/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_CALLS|TOOL_RESULTS)\]",  # Llama 2, Mistral
}


def find_markers(text: str, specials: re.Pattern[str] | None) -> Iterator[Suspect]:
    special = set()
    for found in specials.finditer(text) if specials else ():
        if len(found[0].split()) == 1 and found[0] == found[0].strip():
            special.add(found.span())
            yield Suspect("special-token", "high", [found.span()], found[0])
    for first, pattern in MARKERS.items():
        for found in re.finditer(pattern, text) if first in text else ():
            if found.span() not in special:
                yield Suspect("chat-marker", "medium", [found.span()], found[0])
