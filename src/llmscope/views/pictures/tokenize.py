from collections.abc import Iterator
from functools import partial

from llmscope.schema.records import Answer, Record
from llmscope.schema.tokenize import Tokenize, Tokenized, WordTrace
from llmscope.views import escapes
from llmscope.views.drawing.lines import (
    MARKED,
    Canvas,
    Line,
    Span,
    faint,
    flowed,
    heading,
    line,
    prose,
    side_by_side,
    strong,
)
from llmscope.views.drawing.numbers import MISSING, counted, whole
from llmscope.views.drawing.table import Column, table, text
from llmscope.views.drawing.tokens import CHIPS, DIVIDER, chips, divided, paragraphs
from llmscope.views.pictures import Picture

ROLE_STYLES = {"template": "#1a1a1a on #c9c9c9", "system": CHIPS[1], "user": CHIPS[0], "assistant": CHIPS[2]}
COMPARED_WIDTH = 20


class View(Picture[Tokenize, Tokenized]):
    def __init__(self, request: Tokenize, canvas: Canvas) -> None:
        super().__init__(request, canvas)
        self._counts: dict[int, tuple[str, dict[str, int]]] = {}  # by input: its name, and each model's count

    def draw(self, answer: Answer[Tokenized]) -> Iterator[Line]:
        record, show = answer.record, self.request.show
        if show == "count":
            _, counts = self._counts.setdefault(record.input.number, (_title(record), {}))
            for model, result in answer.answered:
                counts[model] = counts.get(model, 0) + result.count
        elif show == "trace":
            blocks = [partial(self._trace, *answered) for answered in answer.answered]
            yield from side_by_side(blocks, self.canvas, 36)
        elif show == "text":
            for model, result in answer.answered:
                yield from heading(line(escapes.token(result.decoded)), self.name(model), self.canvas.width)
        elif len(self.request.models) > 1 or show == "ids":
            yield from self._compared(answer)
        else:
            yield from self._tokens(record, *answer.answered[0])

    def finish(self) -> Iterator[Line]:
        if self._counts:
            rows = list(self._counts.values())
            counts = [
                Column(self.name(model), [whole(row.get(model)) for _, row in rows]) for model in self.canvas.models
            ]
            yield from table([text("tokens in", [title for title, _ in rows]), *counts], self.canvas.width)

    def _tokens(self, record: Record, model: str, result: Tokenized) -> Iterator[Line]:
        assert result.tokens is not None
        canvas, pieces, roles = self.canvas, result.tokens.pieces, result.roles
        styles = [ROLE_STYLES.get(role, CHIPS[3]) for role in roles] if roles else None
        strip = chips(result.tokens, canvas, styles)
        if styles and canvas.colour:
            strip = [span for chip in strip for span in (chip, DIVIDER) if span is chip or not chip.text.endswith("↵")]
        yield from paragraphs(strip, canvas)
        yield []
        if pieces:
            hexes = {piece: faint(piece.hex(" ")) for piece in set(pieces)}
            yield from table(
                [
                    Column("position", [faint(str(at)) for at in range(len(pieces))]),
                    text("token", [escapes.token(piece) for piece in pieces]),
                    Column("id", list(map(str, result.tokens.ids))),
                    Column("start", [MISSING if at is None else str(at) for at in result.starts], spare=1),
                    Column("end", [MISSING if at is None else str(at) for at in result.ends], spare=1),
                    text("role", [Span(r, s if canvas.colour else "") for r, s in zip(roles, styles, strict=True)])
                    if roles and styles
                    else None,
                    text("bytes", list(map(hexes.__getitem__, pieces)), spare=2),
                ],
                canvas.width,
            )
            yield []
        size = "" if roles else f" for {counted(len(record.input.text), 'character')}"
        vocabulary = f"{self.name(model)} · vocabulary {canvas.models[model].vocab_size:,}"
        yield from heading(line(strong(counted(len(pieces), "token")), size), vocabulary, canvas.width)
        if record.path and record.input.text.endswith("\n"):
            yield from prose("The text ends in a line break (↵), which is tokenized too.", canvas.width)

    def _compared(self, answer: Answer[Tokenized]) -> Iterator[Line]:
        """One text across the tokenizers. Every text uses the same columns, so that they make a table."""
        models = [model for model, _ in answer.results if model in self.canvas.models]
        across = len(models) * (COMPARED_WIDTH + 3) - 3 <= self.canvas.width
        results = dict(answer.answered)

        def block(model: str, canvas: Canvas) -> Iterator[Line]:
            width = min(canvas.width, 44)
            if self.first or not across:
                yield from flowed([strong(self.name(model))], width)
                yield line(faint(f"vocabulary {canvas.models[model].vocab_size:,}"))
                yield line(faint("─" * width))
            if (result := results.get(model)) and result.tokens is not None:
                yield from paragraphs(chips(result.tokens, canvas), canvas.narrowed(width))
                yield from flowed([faint(f"{id} ") for id in result.tokens.ids], width)
                yield line(counted(result.count, "token").ljust(width))
            else:
                yield line(MISSING.ljust(width))

        yield from side_by_side([partial(block, model) for model in models], self.canvas, COMPARED_WIDTH)

    def _trace(self, model: str, result: Tokenized, canvas: Canvas) -> Iterator[Line]:
        yield from heading(line(strong(counted(result.count, "token"))), self.name(model), canvas.width)
        for word in result.words:
            yield []
            yield from _merges(word, canvas)


def _merges(word: WordTrace, canvas: Canvas) -> Iterator[Line]:
    states, before = [divided(word.start)], word.start
    for merge in word.merges:
        at = next(at for at, (old, new) in enumerate(zip(before, merge.pieces, strict=False)) if old != new)
        states.append(divided(merge.pieces))
        states[-1][2 * at] = Span(states[-1][2 * at].text, MARKED)
        before = merge.pieces
    joins = [line(escapes.token(m.left), faint(" + "), escapes.token(m.right)) for m in word.merges]
    last = "tokens" if before == word.tokens.pieces else "whole word"
    columns = [
        Column("rank", ["", *(whole(merge.rank) for merge in word.merges), ""]),
        text("merge", [faint("start"), *joins, faint(last)], spare=1),
        text("pieces", [*states, chips(word.tokens, canvas)]),
    ]
    return table(columns, canvas.width)


def _title(record: Record) -> str:
    whole_file = record.path and "line" not in record.place
    return escapes.printable(record.path or "") if whole_file else escapes.visible(record.input.text[:60])
