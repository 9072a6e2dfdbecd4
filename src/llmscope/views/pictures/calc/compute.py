from collections.abc import Iterator

from llmscope.schema.calc.compute import FLOPS_PER_PARAM_AND_TOKEN as COST
from llmscope.schema.calc.compute import TOKENS_PER_PARAMETER as RATIO
from llmscope.schema.calc.compute import Budget, Compute, Split
from llmscope.views.drawing.lines import Canvas, Line, faint, prose
from llmscope.views.drawing.table import Column, table, text
from llmscope.views.drawing.vector_formulas import equation

NAMED = ((1e12, "trillion"), (1e9, "billion"), (1e6, "million"))


def budget(request: Compute, result: Budget, canvas: Canvas) -> Iterator[Line]:
    run, best, flops = result.run, result.optimal, _scientific(result.flops)
    yield from prose(f"operations = {COST} × parameters × tokens", canvas.width, "bold")
    yield from prose(
        "For each token, a parameter takes a multiply and an add forwards, and twice that backwards.", canvas.width
    )
    yield []
    yield from equation("flops", f"{COST} × {_scientific(run.params)} × {_scientific(run.tokens)}", flops, canvas)
    yield []
    yield from prose(f"By Chinchilla's rule, these are best spent on {RATIO} tokens a parameter:", canvas.width)
    yield []
    yield from equation("params", f"√({flops} ÷ ({COST} × {RATIO}))", _scientific(best.params), canvas)
    yield from equation("tokens", f"{RATIO} × {_scientific(best.params)}", _scientific(best.tokens), canvas)
    yield []
    chosen = [request.params, request.tokens, request.flops].count(None) == 1
    columns = [
        text("", [faint("parameters"), faint("tokens"), faint("tokens each")]),
        _column("this run", run) if chosen else None,
        _column("optimal", best, spare=int(chosen)),
    ]
    yield from table(columns, canvas.width)


def _column(title: str, split: Split, spare: int = 0) -> Column:
    return Column(title, list(map(_named, (split.params, split.tokens, split.tokens / split.params))), spare=spare)


def _scientific(value: float) -> str:
    return f"{value:.4g}".replace("e+0", "e").replace("e+", "e")


def _named(value: float) -> str:
    """405 billion"""
    value = float(f"{value:.3g}")
    size, name = next((named for named in NAMED if value >= named[0]), (1, ""))
    return f"{value / size:,g} {name}".rstrip() if value < 1e15 else _scientific(value)
