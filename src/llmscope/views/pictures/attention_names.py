"""How the pictures of attention name tokens, so that a name can be given back to --from and --to."""

from collections import Counter

from llmscope.schema.attention import Attended, Group
from llmscope.schema.results import Tokens
from llmscope.views import escapes
from llmscope.views.drawing.lines import MARKED, Line, faint, line
from llmscope.views.drawing.tokens import divided


def labels_of(groups: list[Group]) -> list[str]:
    return [escapes.visible(group.label) for group in groups]


def numbered(labels: list[str]) -> list[Line]:
    """Each token's label, with its position if another has the same."""
    counts = Counter(labels)
    return [line(label, faint(f"@{at}" if counts[label] > 1 else "")) for at, label in enumerate(labels)]


def chosen(group: Group, tokens: Tokens) -> Line:
    first, last = group.positions[0], group.positions[-1]
    place = f" @{first}" if first == last else f" @{first}–{last}"
    return line(divided(tokens.pieces[first : last + 1], MARKED), faint(place))


def sinks_in_words(result: Attended) -> str:
    if len(result.sinks) == 1:
        return "the first token"
    return " or ".join(escapes.token(result.tokens.pieces[at]) for at in result.sinks)
