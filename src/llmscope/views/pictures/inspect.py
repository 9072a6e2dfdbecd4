from collections.abc import Iterator
from typing import NamedTuple

from llmscope.schema.calc.compute import TOKENS_PER_PARAMETER
from llmscope.schema.inspect import Blueprint, Inspect
from llmscope.schema.records import Answer
from llmscope.views.drawing.lines import (
    Canvas,
    Cell,
    Line,
    clipped,
    faint,
    heading,
    line,
    padded,
    prose,
    strong,
    width_of,
)
from llmscope.views.drawing.numbers import MISSING, counted, percent, whole
from llmscope.views.drawing.table import GAP, Bar, Column, bars, table, text
from llmscope.views.escapes import printable
from llmscope.views.pictures import Picture

NAME = 11  # cells for a part's name in the diagram
LONGEST_TITLE = 24


class View(Picture[Inspect, Blueprint]):
    def draw(self, answer: Answer[Blueprint]) -> Iterator[Line]:
        canvas, models = self.canvas, [(self.name(model), result) for model, result in answer.answered]
        if len(models) > 1:
            yield from _compared(models, canvas)
        else:
            [(name, model)] = models
            about = printable(" · ".join(filter(None, (model.architecture, model.kind))))
            yield from heading(line(strong(name)), about, canvas.width)
            yield []
            yield from _diagram(model, canvas)
            yield []
            yield from _costs(model, canvas)
        if imagined := [name for name, model in models if model.counted_from == "config"]:
            yield []
            yield from prose(f"Counted from the config alone: {', '.join(imagined)}.", canvas.width)


class Part(NamedTuple):
    name: str
    detail: str
    parameters: int | None


def _boxes(model: Blueprint) -> list[tuple[str, list[Part]]]:
    """The model from its input to its output, as titled boxes."""
    parts, width = model.parts, whole(model.d_model)
    into = [Part("embedding", f"{whole(model.vocab_size)} tokens", parts.embedding)]
    block, out = [], []
    if model.positions and model.positions.startswith(("learned", "sinusoidal")):
        into.append(Part("positions", model.positions, parts.position))
    if parts.attention:
        shared = f", {whole(model.kv_heads)} key/value" if model.kv_heads != model.heads else ""
        block.append(Part("attention", f"{whole(model.heads)} heads of {whole(model.d_head)}{shared}", parts.attention))
    if len(into) == 1 and (model.positions or parts.position):
        block.append(Part("positions", model.positions or "", parts.position or None))
    if parts.mlp:
        experts = f"{whole(model.active_experts)} of {whole(model.experts)} experts, each {whole(model.d_mlp)}"
        block.append(Part("MLP", experts if model.experts else f"{width} → {whole(model.d_mlp)} → {width}", parts.mlp))
    if not parts.attention:
        block.append(Part("other", "no attention", parts.other))
    block.append(Part("norms", model.norm or "", parts.norm))
    if model.tied is not None:
        detail = "the embedding again (tied)" if model.tied else f"{whole(model.vocab_size)} tokens"
        out.append(Part("unembed", detail, parts.unembedding))
    if parts.other and parts.attention:
        out.append(Part("other", "", parts.other))
    depth = f"{whole(model.layers)} blocks" + (" and a decoder" if model.kind == "encoder-decoder" else "")
    return [(title, rows) for title, rows in (("", into), (depth, block), ("", out)) if rows]


def _diagram(model: Blueprint, canvas: Canvas) -> Iterator[Line]:
    boxes, total = _boxes(model), whole(model.parameters)
    parts = [part for _, rows in boxes for part in rows]
    largest = max(part.parameters or 0 for part in parts)
    inner = NAME + max(len(part.detail) for part in parts)
    detailed = inner + 4 + GAP + len(total) <= canvas.width
    inner = inner if detailed else NAME - 1
    rows: list[tuple[Cell, int | None]] = []

    def arrow(label: str) -> None:
        rows.append((clipped(line(faint("  ▼ "), faint(label if detailed else "")), inner + 4), None))

    arrow(f"up to {counted(model.context, 'token')}" if model.context else "tokens")
    for at, (title, box) in enumerate(boxes):
        if at:
            arrow(f"{whole(model.d_model)} numbers a token")
        caption = clipped(line(strong(f" {title} " if title else "")), inner + 1)
        rows.append((line(faint("╭" + "─" * (inner + 1 - width_of(caption))), caption, faint("─╮")), None))
        for part in box:
            words = line(strong(part.name.ljust(NAME)), part.detail) if detailed else line(strong(part.name))
            rows.append((line(faint("│ "), padded(words, inner), faint(" │")), part.parameters))
        rows.append((faint("╰" + "─" * (inner + 2) + "╯"), None))
    arrow("a vector a token" if model.tied is None else f"{whole(model.vocab_size)} logits")
    rows.append((padded(line(strong("in all")), inner + 4, right=True), None))

    counts = [count for _, count in rows]
    columns = [
        Column("", [padded(line(drawn), inner + 4) for drawn, _ in rows]),
        Column("parameters", [*("" if count is None else whole(count) for count in counts[:-1]), strong(total)]),
        Column("share", [percent(count / model.parameters) if count else "" for count in counts], spare=1),
        bars([Bar(count / largest) if count else "" for count in counts], spare=2),
    ]
    return table(columns, canvas.width)


def _costs(model: Blueprint, canvas: Canvas) -> Iterator[Line]:
    wide = "" if model.dtype == "float32" else f", {_bytes(4 * model.parameters)} in float32"
    facts = {"weights": f"{_bytes(model.weight_bytes)} in {model.dtype}{wide}"}
    if model.experts:
        facts["active"] = f"{_large(model.active_parameters)} parameters for each token"
    if cache := model.kv_bytes_per_token:
        full = f", at most {_bytes(cache * model.context)} for a full context" if model.context else ""
        facts["KV cache"] = f"{_bytes(cache)} a token{full}"
    facts["Chinchilla"] = (
        f"{_large(model.chinchilla_tokens)} tokens ({TOKENS_PER_PARAMETER} a parameter), "
        f"{_flops(model.chinchilla_flops)} FLOPs to train"
    )
    for name, fact in facts.items():
        if canvas.width < 2 * NAME + 1:
            yield from [[faint(name)], *prose(fact, canvas.width, "")]
            continue
        for at, words in enumerate(prose(fact, canvas.width - NAME - 1, "")):
            yield line(faint(("" if at else name).ljust(NAME + 1)), words)


def _facts(model: Blueprint) -> list[dict[str, str | None]]:
    """One column of a comparison, in groups."""

    def count(value: int | None) -> str | None:
        return whole(value) if value else None

    parts = model.parts
    return [
        {
            "kind": model.kind,
            "vocabulary": count(model.vocab_size),
            "context": count(model.context),
            "width": count(model.d_model),
            "blocks": count(model.layers),
            "heads": count(model.heads),
            "key/value heads": count(model.kv_heads),
            "head width": count(model.d_head),
            "MLP width": count(model.d_mlp),
            "experts": f"{whole(model.active_experts)} of {model.experts:,}" if model.experts else None,
            "positions": model.positions,
            "norm": model.norm,
        },
        {
            "parameters": whole(model.parameters),
            "  embedding": count(parts.embedding),
            "  positions": count(parts.position),
            "  attention": count(parts.attention),
            "  MLP": count(parts.mlp),
            "  norms": count(parts.norm),
            "  unembedding": count(parts.unembedding) or ("tied" if model.tied else None),
            "  other": count(parts.other),
            "active": whole(model.active_parameters) if model.experts else None,
        },
        {
            "dtype": model.dtype,
            "weights": _bytes(model.weight_bytes),
            "KV cache a token": _bytes(model.kv_bytes_per_token) if model.kv_bytes_per_token else None,
            "Chinchilla tokens": _large(model.chinchilla_tokens),
            "Chinchilla FLOPs": _flops(model.chinchilla_flops),
        },
    ]


def _compared(models: list[tuple[str, Blueprint]], canvas: Canvas) -> Iterator[Line]:
    """A column for each model. Those that do not fit go in another table below."""
    rows: list[list[Cell]] = [["", *(clipped(line(strong(name)), LONGEST_TITLE) for name, _ in models)]]
    for groups in zip(*(_facts(model) for _, model in models), strict=True):
        for name in groups[0]:
            if any(cells := [group[name] for group in groups]):
                style = strong if name == "parameters" else str
                rows.append([faint(name), *(style(cell) if cell else faint(MISSING) for cell in cells)])
        rows.append([""] * (len(models) + 1))
    names, *columns = zip(*rows[:-1], strict=True)

    def width(cells: tuple[Cell, ...]) -> int:
        return max(width_of(line(cell)) for cell in cells)

    tables: list[list[tuple[Cell, ...]]] = []
    for column in columns:
        if not tables or width(names) + sum(GAP + width(each) for each in [*tables[-1], column]) > canvas.width:
            tables.append([])
        tables[-1].append(column)
    for at, shown in enumerate(tables):
        if at:
            yield []
        yield from table([text("", names), *(Column("", column) for column in shown)], canvas.width)


def _scaled(value: int, units: tuple[str, ...]) -> str:
    """Three digits, and the unit for that power of a thousand."""
    rounded = float(f"{value:.3g}")
    power = min(len(units) - 1, (len(f"{rounded:.0f}") - 1) // 3)
    return f"{rounded / 1000**power:,g} {units[power]}".rstrip()


def _bytes(count: int) -> str:
    return _scaled(count, ("B", "kB", "MB", "GB", "TB", "PB"))


def _large(count: int) -> str:
    return _scaled(count, ("", "thousand", "million", "billion", "trillion"))


def _flops(count: float) -> str:
    return f"{count:.1e}".replace("e+", "e")
