from collections.abc import Iterator, Sequence
from functools import partial

from llmscope.schema.attention import Attended, Attention, Pattern, Ranking, Working
from llmscope.schema.records import Answer
from llmscope.views import escapes
from llmscope.views.drawing import vector_formulas
from llmscope.views.drawing.lines import Canvas, Line, heading, line, prose, side_by_side, strong
from llmscope.views.drawing.numbers import counted
from llmscope.views.pictures import Picture, attention_heads, attention_maps, attention_shares
from llmscope.views.pictures.attention_names import chosen, numbered


class View(Picture[Attention, Attended]):
    def draw(self, answer: Answer[Attended]) -> Iterator[Line]:
        request, longest = self.request, max(len(result.tokens) for _, result in answer.answered)
        is_list = request.ranks or request.from_ or request.to or request.by == "role"
        least = 68 if request.explain or request.head == "all" else 36 if is_list else max(38, 14 + 2 * longest)
        return side_by_side([partial(self._panel, *answered) for answered in answer.answered], self.canvas, least)

    def _panel(self, model: str, result: Attended, canvas: Canvas) -> Iterator[Line]:
        request = self.request
        if isinstance(result, Ranking):
            title, body = attention_heads.title(request, result), attention_heads.ranking(request, result, canvas)
        elif isinstance(result, Working):
            title = line(strong(f"Layer {result.layer}, head {result.head}"))
            body = _worked(result, canvas)
        else:
            assert isinstance(result, Pattern)
            title, body = self._title(result), self._pattern(result, canvas)
        yield from heading(title, f"{self.name(model)} · {counted(len(result.tokens), 'token')}", canvas.width)
        yield []
        yield from body

    def _title(self, result: Pattern) -> Line:
        request, head = self.request, result.heads[0]
        layer = "Mean of all layers" if result.layer is None else f"Layer {result.layer}"
        heads = "each head" if request.head == "all" else "mean of all heads" if head is None else f"head {head}"
        return line(strong("Mean of all layers and heads" if result.layer is head is None else f"{layer}, {heads}"))

    def _pattern(self, result: Pattern, canvas: Canvas) -> Iterator[Line]:
        request = self.request
        if request.from_ or request.to:
            [group] = result.queries if request.from_ else result.keys
            word = chosen(group, result.tokens)
            question = line("Where ", word, " looks") if request.from_ else line("What looks at ", word)
            yield from heading(question, "", canvas.width)
            yield []
            yield from attention_shares.one_word(request, result, canvas)
        elif request.by == "role":
            yield from attention_shares.roles(result, canvas)
        elif request.head == "all":
            yield from attention_maps.small_multiples(request, result, canvas)
        else:
            yield from attention_maps.heatmap(request, result, canvas)
        if result.overview and len(result.tokens) > len(result.sinks):
            yield []
            yield from attention_heads.overview(result, canvas)


def _worked(result: Working, canvas: Canvas) -> Iterator[Line]:
    labels = numbered([escapes.token(piece) for piece in result.tokens.pieces])
    biases: Sequence[float | None] = [None] * len(labels) if result.biases is None else result.biases
    columns = (labels, result.keys.rows(), result.values.rows(), result.dots, result.weights, result.masked, biases)
    keys = [vector_formulas.Key(*row) for row in zip(*columns, strict=True)]
    yield from vector_formulas.attention(
        labels[result.position], result.query, keys, result.output, canvas, scale=result.scale, softcap=result.softcap
    )
    yield []
    yield from prose("q and k are as they meet: after RoPE or any norm, in a model that has those.", canvas.width)
