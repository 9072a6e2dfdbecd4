"""The merges in order. For a small corpus, the words as each merge leaves them."""

from collections.abc import Iterable, Iterator

from llmscope.schema.bpe import Bpe, Learned, Pair, Step, Vocabulary, Word
from llmscope.schema.records import Answer
from llmscope.views.drawing.lines import (
    FAINT,
    MARKED,
    Canvas,
    Line,
    Span,
    clipped,
    faint,
    heading,
    line,
    prose,
    strong,
    width_of,
)
from llmscope.views.drawing.numbers import counted, whole
from llmscope.views.drawing.table import Bar, Column, bars, table, text
from llmscope.views.drawing.tokens import DIVIDER
from llmscope.views.escapes import visible
from llmscope.views.pictures import Picture

MOST_STEPS = 100  # more than this are shown by their ends
FIRST_STEPS, LAST_STEPS = 20, 10
INDENT = 6
UNLIMITED = 10_000  # a width at which a table shows how much room it needs


class View(Picture[Bpe, Learned]):
    def draw(self, answer: Answer[Learned]) -> Iterator[Line]:
        for _, result in answer.answered:
            if result.vocabulary:
                yield from _vocabulary(result.vocabulary, self.canvas)


def _vocabulary(learned: Vocabulary, canvas: Canvas) -> Iterator[Line]:
    steps = learned.steps
    corpus = f"{counted(learned.words, 'word')}, {learned.different_words:,} different"
    yield from heading([strong(corpus)], counted(len(steps), "merge"), canvas.width)
    yield []
    if steps and steps[0].words and len(steps) <= MOST_STEPS:
        yield from _grid(learned, canvas.width) or _story(learned, canvas.width)
    else:
        if steps:
            yield from _merges(steps, canvas.width)
            yield []
        which = "words" if len(learned.shown) == learned.different_words else "commonest words"
        yield from prose(f"The {which} are now:", canvas.width)
        yield from _wrapped((_counted(word.tokens, word) for word in learned.shown), canvas.width)
    yield []
    columns = [
        text("", [faint("vocabulary"), faint("tokens in all"), faint("tokens a word")]),
        Column("before", [whole(learned.alphabet), whole(learned.characters), _ratio(learned.characters, learned)]),
        Column("after", [whole(learned.alphabet + len(steps)), whole(learned.tokens), _ratio(learned.tokens, learned)]),
    ]
    yield from table(columns, canvas.width)


def _grid(learned: Vocabulary, width: int) -> list[Line] | None:
    """Steps down and words across, if that fits."""
    steps = learned.steps
    columns = [
        Column("step", ["", *(faint(str(at)) for at in range(1, len(steps) + 1))]),
        text("merge", ["", *(_merge(step.pair) for step in steps)]),
        Column("count", ["", *(whole(step.pair.count) for step in steps)]),
    ]
    for at, word in enumerate(learned.shown):
        cuts = [_cut(step.words[at], _token(step.pair)) for step in steps]
        columns.append(text(f"×{word.count:,}", [_cut("".join(word.tokens)), *cuts]))
    for beaten in (text("ahead of", ["", *map(_beaten, steps)]), None):
        lines = list(table([*columns, beaten], UNLIMITED))
        if max(map(width_of, lines)) <= width:
            return lines
    return None


def _story(learned: Vocabulary, width: int) -> Iterator[Line]:
    """Each step, with the words that it changes below it."""
    yield from _wrapped((_counted("".join(word.tokens), word) for word in learned.shown), width)
    yield []
    indent = INDENT if width > 40 else 2
    titles, *rows = _merges(learned.steps, width)
    yield titles
    for row, step in zip(rows, learned.steps, strict=True):
        yield row
        token = _token(step.pair)
        changed = (_cut(tokens, token) for tokens in step.words if token in tokens)
        yield from (line(" " * indent, part) for part in _wrapped(changed, width - indent))
    yield []
    yield from _wrapped((_counted(word.tokens, word) for word in learned.shown), width)


def _merges(steps: list[Step], width: int) -> Iterator[Line]:
    numbered = list(enumerate(steps, 1))
    if long := len(steps) > MOST_STEPS:
        numbered = numbered[:FIRST_STEPS] + numbered[-LAST_STEPS:]
    columns = [
        Column("step", [faint(whole(number)) for number, _ in numbered]),
        text("merge", [_merge(step.pair) for _, step in numbered]),
        Column("count", [whole(step.pair.count) for _, step in numbered]),
        bars([Bar(step.pair.count / steps[0].pair.count) for _, step in numbered], spare=1),
    ]
    beaten = text("ahead of", [_beaten(step) for _, step in numbered])
    lines = list(table([*columns, beaten], UNLIMITED))
    if max(map(width_of, lines)) > width:
        lines = list(table(columns, width))
    if long:
        lines[-LAST_STEPS:-LAST_STEPS] = prose(f"… {len(steps) - len(numbered):,} more; -f tsv lists them all", width)
    return iter(lines)


def _token(pair: Pair) -> str:
    return pair.left + pair.right


def _merge(pair: Pair) -> Line:
    return line(visible(pair.left), faint(" + "), visible(pair.right), faint(" → "), strong(visible(_token(pair))))


def _beaten(step: Step) -> Span:
    if (other := step.runner_up) is None:
        return faint("")
    how = "tie" if other.count == step.pair.count else whole(other.count)
    return faint(f"{visible(other.left)} + {visible(other.right)} ({how})")


def _cut(tokens: Iterable[str], new: str | None = None) -> Line:
    """A word's tokens. The `new` one stands out, and a word that is without it steps back."""
    tokens = list(tokens)
    rest = "" if new is None or new in tokens else FAINT
    return [span for token in tokens for span in (DIVIDER, Span(visible(token), MARKED if token == new else rest))][1:]


def _counted(tokens: Iterable[str], word: Word) -> Line:
    return line(_cut(tokens), faint(f" ×{word.count:,}" if word.count > 1 else ""))


def _wrapped(words: Iterable[Line], width: int) -> Iterator[Line]:
    current: Line = []
    for word in words:
        if current and width_of(current + word) + 2 > width:
            yield current
            current = []
        current += line("  " if current else "", clipped(word, width))
    yield current


def _ratio(tokens: int, learned: Vocabulary) -> str:
    return f"{tokens / learned.words:,.2f}"
