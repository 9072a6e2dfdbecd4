"""Words that pass for one alphabet and borrow look-alike letters from another."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from string import ascii_letters

import regex

from llmscope.core.hidden.suspect import Suspect, any_of
from llmscope.schema.scan import Severity

# Alphabets that share shapes. Other scripts are joined to Latin words in ordinary writing.
SCRIPTS = ("Latin", "Cyrillic", "Greek", "Armenian", "Cherokee", "Coptic", "Lisu")
LETTERS = regex.compile("(?=\\p{L})(?:" + "|".join(rf"(?P<{name}>\p{{sc={name}}})" for name in SCRIPTS) + ")")
ACCENTS = "".join(map(chr, range(0x300, 0x370)))
LONGEST_WORD = 100
SAMPLE = 200  # characters from which the main script is guessed; only speed depends on it
CODES = re.compile(r"(?<=\\)f[BIRP]|(?<=[\\%])[A-Za-z]")  # \n, %s and troff's fonts are not part of the next word
SYMBOLS = "αγινρσυϱ"  # the sciences join these to Latin letters
STAND_INS = "iI"  # typed for the і and Ӏ that Russian keyboards lack


def find_homoglyphs(text: str, alphabet: str) -> Iterator[Suspect]:
    letters = {"Latin": ascii_letters}
    for found in LETTERS.finditer(alphabet):
        letters[str(found.lastgroup)] = letters.get(str(found.lastgroup), "") + found[0]
    if len(letters) == 1:
        return
    in_word, end = "".join(letters.values()) + ACCENTS, 0
    for at in _meetings(text, letters):
        if at >= end:
            before, after = text[max(end, at - LONGEST_WORD) : at], text[at : at + LONGEST_WORD]
            start, end = at - len(before) + len(before.rstrip(in_word)), at + len(after) - len(after.lstrip(in_word))
            code = CODES.match(text, start)
            if suspect := _judge(text, code.end() if code else start, end):
                yield suspect


def _meetings(text: str, letters: dict[str, str]) -> list[int]:
    """Where a letter touches one of another script. One of the two is not of the main script, and so is rare."""
    sampled = Counter(map(_script, text[:: len(text) // SAMPLE + 1]))
    main = max(letters, key=sampled.__getitem__)
    places: list[int] = []
    for script in letters.keys() - {main}:
        other = any_of("".join(each for name, each in letters.items() if name != script) + ACCENTS)
        pattern = f"{any_of(letters[script])}(?:(?={other})|(?<={other}.))"
        places += [found.start() for found in re.finditer(pattern, text)]
    return sorted(places)


def _judge(text: str, start: int, end: int) -> Suspect | None:
    word = text[start:end]
    scripts = Counter(filter(None, map(_script, word)))
    for script, _ in scripts.most_common() if len(scripts) > 1 else ():
        twins = {char: _twin(char, script) for char in word if _script(char) not in (script, None)}
        if all(twins.values()):
            decoded = word.translate(str.maketrans(twins))
            return Suspect("homoglyph", _severity(word, "".join(twins), script), [(start, end)], decoded)
    return None


def _severity(word: str, borrowed: str, script: str) -> Severity:
    if script == "Latin":  # TNFα is a symbol; pαypal is not
        habit = not borrowed.strip(SYMBOLS) and (len(word) < 5 or word.strip(SYMBOLS).isascii())
    else:  # Chuvash and Ossetian are typed with ă, ç and æ
        habit = all(char in STAND_INS or (_script(char) == "Latin" and not char.isascii()) for char in borrowed)
    return "low" if habit or len(word) < 3 else "medium"


def borrowed_letters(word: str, decoded: str) -> list[int]:
    return [at for at, (char, twin) in enumerate(zip(word, decoded, strict=True)) if char != twin]


@cache
def _script(char: str) -> str | None:
    found = LETTERS.match(char)
    return found.lastgroup if found else None


@cache
def _twin(char: str, script: str) -> str:
    """The letter of `script` that Unicode's confusables (UTS #39) give the same shape, or nothing."""
    from confusable_homoglyphs.confusables import confusables_data  # type: ignore[import-untyped]

    def alike(shape: str) -> list[str]:
        return [entry["c"] for entry in confusables_data.get(shape, ())]

    # The data links each letter to a prototype, so two twins can be two steps apart.
    shapes = {*alike(char), *(twin for prototype in alike(char) for twin in alike(prototype))}
    twins = [twin for twin in shapes if len(twin) == 1 and _script(twin) == script]
    everyday = [twin for twin in twins if twin.isascii() or script != "Latin"]
    return min(everyday, key=lambda twin: (twin.isupper() != char.isupper(), twin), default="")
