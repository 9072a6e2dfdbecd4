"""Numbers as people read them. A missing one is a dash, and a small one is never shown as 0."""

import math

MISSING = "–"
Exact = float | tuple[float, float]  # a number or a point


class Valued(str):
    """Text that stands for a number. A figure shows that number, unrounded, under the pointer."""

    exact: Exact


def valued(text: str, exact: Exact | None) -> str:
    if exact is None:
        return text
    shown = Valued(text)
    shown.exact = exact
    return shown


def percent(prob: float | None) -> str:
    if prob is None:
        return MISSING
    if prob == 0:
        return valued("0%", prob)
    return valued(f"{prob:.2%}" if prob >= 0.0001 else f"{100 * prob:.0e}%".replace("e-0", "e-"), prob)


def rough_percent(prob: float) -> str:
    return valued(f"{prob:.0%}", prob) if prob >= 0.0095 else percent(prob)


def decimal(value: float | None, places: int = 2) -> str:
    if value is None or math.isnan(value):
        return MISSING
    return valued(f"{value:,.{places}f}" if abs(value) < 1e7 else f"{value:.2e}", value)


def significant(value: float | None) -> str:
    return MISSING if value is None else valued(f"{value:.4g}", value)


def whole(value: int | None) -> str:
    return MISSING if value is None else valued(f"{value:,}", value)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def from_log(log: float) -> str:
    """exp(log), also where a float would underflow."""
    if log > -9 or math.isinf(log):
        return f"{math.exp(log):.4g}"
    exponent, fraction = divmod(log / math.log(10), 1)
    digits, carry = f"{10**fraction:.2e}".split("e")
    return f"{digits}e{int(exponent) + int(carry)}"
