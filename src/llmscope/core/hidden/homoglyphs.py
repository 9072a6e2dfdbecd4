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
LETTERS = regex.compile(
    r"(?=[\p{Lu}\p{Ll}\p{Lo}])(?:" + "|".join(rf"(?P<{name}>\p{{sc={name}}})" for name in SCRIPTS) + ")"
)
ACCENTS = "".join(map(chr, range(0x300, 0x370)))
LONGEST_WORD = 100
SAMPLE = 200  # characters from which the main script is guessed; only speed depends on it
NEIGHBOURS = 40  # characters on each side that say which alphabet a word is meant to be in
# \n, %5ld, %0A and troff's \fB are not part of the word that follows them.
CODES = regex.compile(r"(?<=\\)(?:f[BIRP]|[A-Za-z])|(?<=%[-+#.$\d]{0,6})l{0,2}[A-Za-z]")
SYMBOLS = "αγιμνρσυϱ"  # the sciences join these to Latin letters
STAND_INS = "iIl"  # typed for the і and Ӏ that Russian keyboards lack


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
    """A word is suspect if all its letters can pass for those of one alphabet."""
    word = text[start:end]
    scripts = Counter(filter(None, map(_script, word)))
    around = Counter(map(_script, text[max(0, start - NEIGHBOURS) : start] + text[end : end + NEIGHBOURS]))
    among_latin = around["Latin"] >= max(around[script] for script in SCRIPTS)
    likeliest = sorted(scripts, key=lambda script: (among_latin and script == "Latin", scripts[script]), reverse=True)
    for script in likeliest if len(scripts) > 1 else ():
        twins = {char: _twin(char, script) for char in word if _script(char) not in (script, None)}
        if all(twins.values()):
            severity = _severity(word, "".join(twins), script)
            return severity and Suspect("homoglyph", severity, [(start, end)], word.translate(str.maketrans(twins)))
    return None


def _severity(word: str, borrowed: str, script: str) -> Severity | None:
    if script == "Latin" and not borrowed.strip(SYMBOLS) and len(re.findall("[a-z]", word.removeprefix("μm"))) < 3:
        return None  # TNFα and μmol are symbols; pαypal is not
    if len(word) < 3:
        return "low"
    if script == "Latin":
        return "medium"
    # Writers of other alphabets switch keyboards a letter late, and Chuvash is typed with Latin ă and ç.
    inside = [char for char in word.strip(borrowed) if char in borrowed]
    habits = all(char in STAND_INS or (_script(char) == "Latin" and not char.isascii()) for char in inside)
    return "low" if habits else "medium"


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
