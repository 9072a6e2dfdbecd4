"""Finding `WORD` or `@5` among a prompt's tokens, for flags such as --word and --from."""

import re
import unicodedata
from collections.abc import Iterator

from llmscope.core.prompts import Prompt
from llmscope.core.words import space_between
from llmscope.errors import BadInput

POSITION = re.compile(r"@(-?[0-9]{1,18})")
LISTED = 10  # positions that an error names


def select(prompt: Prompt, choice: str, flag: str) -> range:
    """The positions of the one word or token that `choice` names. `flag` is how errors refer to it.

    `@-1` is the last of `prompt.ids`: add an encoder's closing tokens to them first.
    """
    count = len(prompt.ids)
    if numbered := POSITION.fullmatch(choice):
        position = int(numbered[1])
        if not -count <= position < count:
            raise BadInput(f"{flag} {choice} is out of range: the text's positions go from 0 to {count - 1}.")
        return range(position % count, position % count + 1)

    spans = list(occurrences(prompt.text, choice))
    found = list(dict.fromkeys(filter(None, (prompt.positions(start, end) for start, end in spans))))
    if len(found) == 1:
        return found[0]
    if found:
        places = ", ".join(f"@{each[-1]}" for each in found[:LISTED]) + (", …" if len(found) > LISTED else "")
        raise BadInput(f"{choice!r} occurs {len(found):,} times, at {places}. Name one, as in {flag} @{found[0][-1]}.")
    if spans:
        raise BadInput(f"{choice!r} is in a part of the text that the model does not read. Choose another {flag}.")
    other_case = next(occurrences(prompt.text, choice, re.IGNORECASE), None)
    advice = f"Did you mean {prompt.text[slice(*other_case)]!r}?" if other_case else f"{flag} takes a whole word or @N."
    raise BadInput(f"{choice!r} is not a word of the text. {advice}")


def occurrences(text: str, word: str, flags: int = 0) -> Iterator[tuple[int, int]]:
    """Where `word` stands in `text` without being part of a longer word, as character offsets."""
    for match in re.finditer(f"(?=({re.escape(word)}))", text, flags) if word else ():  # they may overlap
        if not any(_within_word(text, edge) for edge in match.span(1)):
            yield match.span(1)


def _within_word(text: str, edge: int) -> bool:
    """In a script without spaces, a word may end after any character."""
    if not 0 < edge < len(text):
        return False
    before, after = text[edge - 1], text[edge]
    letters = all(char == "_" or unicodedata.category(char)[0] in "LMN" for char in (before, after))
    return letters and bool(space_between(before, after))
