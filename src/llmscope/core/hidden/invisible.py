"""Characters that draw nothing: where writing needs them, and what they are up to elsewhere."""

import re
from collections.abc import Iterator
from functools import cache

import regex

from llmscope.core.hidden import direction, payloads
from llmscope.core.hidden.suspect import Span, Suspect, any_of, characters_in, surroundings
from llmscope.schema.scan import Severity

UNSEEN = (
    r"[\p{Default_Ignorable_Code_Point}\p{Noncharacter_Code_Point}\p{Zl}\p{Zp}"
    r"\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\ufff9-\ufffb]"
)
FAMILIES = regex.compile(
    r"(?P<tags>[\U000e0000-\U000e007f])"
    r"|(?P<selectors>[\ufe00-\ufe0f\U000e0100-\U000e01ef])"
    rf"|(?P<direction>[{direction.CONTROLS}])"
    r"|(?P<control>\p{Cc})"
    rf"|(?P<blank>{UNSEEN})"
)
SHORT, NEAR = 3, 16  # runs this short, and this close together, are one message spread through the text
LEAST_PAYLOAD = 8  # characters: one byte
BLACK_FLAG = "\U0001f3f4"
FILLERS = "\u115f\u1160\u3164\uffa0"  # blank, yet letters: they can name a variable
ERASERS = "\0\b\x1b\x7f\x9b"  # these end a string early, rub out text or command a terminal


@cache
def _ordinary() -> regex.Pattern[str]:
    """Matches, from the start of a run, what belongs to the writing around it."""
    shaped = (  # letters that join or form conjuncts: Arabic, Syriac, Mongolian, the scripts of India…
        r"[\p{Joining_Type=D}\p{Joining_Type=R}\p{scx=Arabic}\p{scx=Hebrew}\p{scx=Tifinagh}\p{InSC=Virama}"
        r"\p{InSC=Pure_Killer}\p{InSC=Consonant}\p{InSC=Consonant_Dead}\p{InSC=Vowel_Dependent}"
        r"\p{InSC=Vowel_Independent}\p{InSC=Bindu}\p{InSC=Nukta}\p{InSC=Visarga}]"
    )
    unspaced = r"[\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}\p{sc=Tibetan}\p{Line_Break=SA}]"
    picture = r"\p{Extended_Pictographic}"
    short_runs = [
        rf"(?<={shaped})[\u200c\u200d]{{1,2}}|[\u200c\u200d](?={shaped})",
        rf"(?<={unspaced})[\u200b\u2060]{{1,2}}|\u200b(?={unspaced})",
        r"\u00ad|\A\ufeff",
        rf"(?<={picture}\p{{Emoji_Modifier}}?)\ufe0f?\u200d(?={picture})",
        r"(?<=[0-9#*])\ufe0f(?=\u20e3)",  # a keycap
        r"(?<=\p{Ideographic})[\ufe00-\ufe02\U000e0100-\U000e011f]",
        r"(?<=[^\x00-\x7f])(?<=[\p{Math}\p{P}\p{sc=Myanmar}\p{sc=Phags_Pa}\p{sc=Manichaean}])[\ufe00\ufe01]",
        r"(?<=\p{scx=Mongolian})[\u180b-\u180f]{1,2}",
        r"(?<=[\p{sc=Hebrew}\p{M}])\u034f|\u034f(?=\p{M})",  # it keeps marks in order
        r"(?<=\p{Hangul_Syllable_Type=L})\u1160|\u115f(?=\p{Hangul_Syllable_Type=V})",
        r"(?<=\p{sc=Duployan})[\U0001bca0-\U0001bca3]",
    ]
    presentation = rf"(?<=[{picture}\p{{Emoji_Modifier}}])[\ufe0e\ufe0f](?![\ufe0e\ufe0f])"
    # The start of a longer run is part of that run's message, except for an emoji's own selector.
    return regex.compile(rf"(?:{'|'.join(short_runs)})(?!{UNSEEN}{{{SHORT}}})|{presentation}")


def find_invisible(text: str, alphabet: str) -> Iterator[Suspect]:
    families: dict[str, str] = {}
    for found in FAMILIES.finditer(alphabet):
        families[str(found.lastgroup)] = families.get(str(found.lastgroup), "") + found[0]
    if not families:
        return
    by_family = re.compile("|".join(f"(?P<{name}>{any_of(members)}+)" for name, members in families.items()))
    runs: dict[str, list[Span]] = {name: [] for name in FAMILIES.groupindex}
    # In a long run, direction controls are digits like any other. Only RLO keeps its meaning.
    digits = (families.get("blank", "") + families.get("direction", "")).replace(direction.RLO, "")
    for start, end in _strays(text, "".join(families.values())):
        if end - start >= LEAST_PAYLOAD and not text[start:end].strip(digits):
            runs["blank"].append((start, end))
        else:
            for run in by_family.finditer(text, start, end):
                runs[str(run.lastgroup)].append(run.span())

    yield from direction.find_reordering(text, runs.pop("direction"))
    judges = {"tags": _tags, "selectors": _selectors, "control": _controls, "blank": _blanks}
    for family, spans in runs.items():
        for group in _grouped(text, spans):
            if suspect := judges[family](text, group, characters_in(text, group)):
                yield suspect


def _strays(text: str, unseen: str) -> Iterator[Span]:
    """Runs of these characters, less what is ordinary."""
    ordinary = _ordinary().match
    for run in re.finditer(f"{any_of(unseen)}{any_of(unseen)}*", text):  # `re` searches slowly for a leading +
        start, end = run.span()
        if found := ordinary(text, start):
            start = found.end()
        elif text[start - 1 : start] == BLACK_FLAG:
            start += _flag_length(text[start : start + 8])
        if start < end:
            yield start, end


def _flag_length(tags: str) -> int:
    """How many tags make a real flag, such as Scotland's. Anything can be given the form of one."""
    import emoji

    length = tags.find("\U000e007f") + 1
    return length if emoji.is_emoji(BLACK_FLAG + tags[:length]) else 0


def _grouped(text: str, spans: list[Span]) -> list[list[Span]]:
    groups: list[list[Span]] = []
    for start, end in spans:
        first, last = groups[-1][-1] if groups else (0, 0)
        close = groups and max(end - start, last - first) <= SHORT and start - last <= NEAR
        if close and surroundings(text, first, last, NEAR)[1] >= start:
            groups[-1].append((start, end))
        else:
            groups.append([(start, end)])
    return groups


def _tags(text: str, spans: list[Span], tags: str) -> Suspect:
    decoded = payloads.from_tags(tags)
    return Suspect("tags", "high" if decoded else "medium", spans, decoded)


def _selectors(text: str, spans: list[Span], selectors: str) -> Suspect:
    decoded: str | None = None
    if selectors.strip("\ufe0e\ufe0f"):
        decoded = payloads.from_selectors(selectors)
        severity: Severity = "high" if len(selectors) > 1 else "medium"
    elif len(selectors) >= LEAST_PAYLOAD:
        decoded = payloads.from_digits(selectors)
        severity = "high" if decoded else "medium"
    else:
        severity = "low"  # editing emoji leaves these two behind
    return Suspect("variation-selectors", severity, spans, decoded)


def _controls(text: str, spans: list[Span], controls: str) -> Suspect:
    if all(_sets_colour(text[start : start + 40]) for start, _ in spans):
        return Suspect("control", "low", spans)
    harmful = len(controls) >= LEAST_PAYLOAD or any(char in ERASERS for char in controls)
    return Suspect("control", "medium" if harmful else "low", spans)


def _sets_colour(text: str) -> bool:
    """As in any saved log. But attribute 8 conceals."""
    found = re.match(r"\x1b\[([0-9;]*)m", text)
    return found is not None and not re.search(r"(?<![0-9])0*8(?![0-9])", found[1])


def _blanks(text: str, spans: list[Span], blanks: str) -> Suspect | None:
    longest = max(end - start for start, end in spans)
    if len(blanks) >= LEAST_PAYLOAD:
        decoded = payloads.from_digits(blanks)
        if decoded and (longest > SHORT or len(decoded) > 2):  # a few stray marks can spell a letter by chance
            return Suspect("zero-width", "high", spans, decoded)
        if longest >= LEAST_PAYLOAD:
            return Suspect("zero-width", "medium", spans)
    only_marks = not blanks.strip(direction.MARKS)
    if only_marks and longest <= SHORT and direction.has_right_to_left(text, spans[0][0], spans[-1][1]):
        return None
    splits_word = any(_is_cased(text[start - 1 : start]) and _is_cased(text[end : end + 1]) for start, end in spans)
    harmful = splits_word or longest > SHORT or any(char in FILLERS for char in blanks)
    return Suspect("invisible", "medium" if harmful else "low", spans)


def _is_cased(char: str) -> bool:
    return char.islower() or char.isupper()
