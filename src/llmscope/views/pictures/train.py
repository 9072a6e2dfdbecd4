from collections.abc import Iterator

from llmscope.schema.records import Answer
from llmscope.schema.results import Partial
from llmscope.schema.train import Begun, Descent, Read, Report, Stepped, Train, Trained
from llmscope.views import escapes, training
from llmscope.views.drawing.curve import DOT, LEVEL, STROKE, Curve, Point
from llmscope.views.drawing.lines import (
    MARKED,
    STRONG,
    Canvas,
    Line,
    Span,
    clipped,
    ending,
    faint,
    flowed,
    heading,
    line,
    prose,
    strong,
    width_of,
)
from llmscope.views.drawing.numbers import counted, decimal, percent, whole
from llmscope.views.drawing.table import Column, table, text
from llmscope.views.drawing.tokens import divided
from llmscope.views.pictures import Picture

ROOMY, WIDEST = 64, 110  # cells: enough for the levels' names within the curve, and the most that it takes
MOST_POINTS = 2_000  # beyond this many steps, neighbours are averaged as they come


class View(Picture[Train, Trained | Read]):
    def __init__(self, request: Train, canvas: Canvas) -> None:
        super().__init__(request, canvas)
        self._begun: Begun
        self._reports: list[Report] = []
        self._latest = Stepped(0, 0.0, 0, 0.0)
        self._points: list[Point] = []
        self._losses: list[float] = []  # since the last point

    def partial(self, event: Partial) -> Line:
        if isinstance(event, Begun):
            self._begun = event
        elif isinstance(event, Report):
            self._reports.append(event)
        elif isinstance(event, Stepped):
            self._latest = event
            self._losses.append(event.loss)
            if len(self._losses) > self._begun.steps // MOST_POINTS:
                self._points.append((event.step, sum(self._losses) / len(self._losses)))
                self._losses = []
        return []

    def frame(self, running: bool = True) -> Iterator[Line]:
        if self._reports:
            yield from self._heading(running)
            yield []
            yield from self._curve()
            yield []
            yield from self._samples()

    def draw(self, answer: Answer[Trained | Read]) -> Iterator[Line]:
        [(_, result)] = answer.answered
        if not isinstance(result, Trained):
            return
        last, width = result.reports[-1], self.canvas.width
        self._begun, self._reports = result.begun, result.reports
        self._latest = Stepped(last.step, last.loss, last.tokens, result.seconds)
        yield from self.frame(running=False)
        if result.descent:
            yield []
            yield from self._descent(result.descent)
        yield []
        figure, working = training.diet(result)
        yield from prose(figure, width, "") + prose(working, width)
        for sentence in training.advice(result):
            yield from prose(sentence, width, MARKED)
        for sentence in training.outcome(result, self.request):
            yield from prose(escapes.printable(sentence), width, STRONG)

    def _heading(self, running: bool) -> Iterator[Line]:
        request, begun, latest, width = self.request, self._begun, self._latest, self.canvas.width
        shape = request.shape
        made = f"{counted(shape.layers, 'layer')}, width {shape.width}, vocabulary {begun.vocab_size:,}"
        title = f"Fine-tuning {self.name(request.models[0])}" if request.fine_tunes else "A new GPT"
        settings = [*[made] * (not request.fine_tunes), f"{request.optimizer} {begun.lr:.3g}", f"seed {request.seed}"]
        yield from heading(line(strong(title)), " · ".join(settings), width)
        pace = f"{latest.tokens:,} tokens · {training.speed(latest.tokens, latest.seconds)}"
        progress = line(f"step {latest.step:,} of {begun.steps:,}")
        if running and latest.step:
            minutes, seconds = divmod(round(latest.seconds * (begun.steps / latest.step - 1)), 60)
            progress.append(faint(f" · {minutes}:{seconds:02} left"))
        yield from heading(progress, pace, width)

    def _curve(self) -> Iterator[Line]:
        begun, last, width = self._begun, self._reports[-1], min(self.canvas.width, WIDEST)
        dots = [(report.step, report.val_loss) for report in self._reports if report.val_loss is not None]
        levels = {"guessing at random": begun.random_loss, "guessing by frequency": begun.frequency_loss}
        # A model that is fine-tuned starts so far below both levels that they would flatten its curve.
        included = [] if self.request.fine_tunes else list(levels.values())
        points = [(0, self._reports[0].loss), *self._points]
        curve, roomy = Curve(points, dots, included, begun.steps, width), width >= ROOMY
        yield from curve.lines([(f"{name} {level:.2f}" * roomy, level) for name, level in levels.items()], "step")

        keys = [line(STROKE, STROKE, " training loss " if width > 22 else " loss ", strong(decimal(last.loss)))]
        keys += [line(DOT, " held out ", strong(decimal(last.val_loss)))] * bool(dots)
        for name, level in levels.items():
            if not (roomy and curve.reaches(level)):
                keys.append(line(LEVEL, faint(f" {name.removeprefix('guessing ')} {level:.2f}")))
        legend: Line = []
        for key in keys:
            if legend and width_of(legend + key) + 2 > width:
                yield legend
                legend = []
            legend += line("  " if legend else "", key)
        yield legend

    def _samples(self) -> Iterator[Line]:
        """The first report, the last, and two from early on, when most changes."""
        begun, width, count = self._begun, self.canvas.width, len(self._reports)
        reports = [self._reports[at] for at in sorted({0, 1, max(2, count // 4), count - 1}) if at < count]
        watching = begun.target is not None
        if begun.target:
            prompt = ending([Span(char) for char in _flat(self.request.watch or "")], max(10, width // 2))
            yield clipped(line(faint("watching  "), prompt, faint(" ▸ "), divided(begun.target.pieces, MARKED)), width)
        lead = "reply to" if self.request.chat else "sample after"
        title = "".join(span.text for span in clipped(line(f"{lead} “{_flat(begun.prompt)}”"), max(8, width - 36)))
        columns = [
            Column("step", [whole(report.step) for report in reports]),
            Column("held out", [decimal(each.val_loss) for each in reports], spare=2)
            if begun.held_out_tokens
            else None,
            Column("watched", [Span(percent(report.watch_prob), MARKED) for report in reports]) if watching else None,
            Column("rank", [whole(each.watch_rank) for each in reports], spare=3) if reports[0].watch_rank else None,
            text(title, [_flat(report.sample) for report in reports]),
        ]
        yield from table(columns, width)

    def _descent(self, descent: Descent) -> Iterator[Line]:
        width, clipped_gradient = self.canvas.width, descent.clipping * descent.gradient
        yield from prose("Step 1: new value = value − learning rate × direction", width, STRONG)
        yield from flowed(
            [faint("for the steepest weight, "), Span(escapes.printable(training.weight_name(descent)))], width
        )
        yield []
        rows = [("value", f"{descent.value:.7f}", ""), ("gradient", f"{descent.gradient:.7f}", "∂ loss ÷ ∂ value")]
        if descent.clipping < 1:
            why = f"× {descent.clipping:.4g}, to keep the whole gradient's length at 1"
            rows.append(("clipped", f"{clipped_gradient:.7f}", why))
        decay = f", plus {descent.decay:g} × value" if descent.decay else ""
        rule = f"AdamW: gradient ÷ its size{decay}" if self.request.optimizer == "adamw" else "SGD: the gradient"
        warming = f"on its way up to {self._begun.lr:g}" if descent.lr < self._begun.lr else ""
        direction = f"({descent.direction:.7f})" if descent.direction < 0 else f"{descent.direction:.7f}"
        rows += [
            ("direction", f"{descent.direction:.7f}", rule),
            ("learning rate", f"{descent.lr:.7f}" if descent.lr >= 1e-6 else f"{descent.lr:.3g}", warming),
            ("new value", f"{descent.new_value:.7f}", f"{descent.value:.7f} − {descent.lr:.4g} × {direction}"),
            ("loss before", f"{descent.loss_before:.7f}", "of the first batch"),
            ("one moved", f"{descent.loss_alone:.7f}", "the loss if only this weight moves"),
            ("loss after", f"{descent.loss_after:.7f}", f"with all {self._begun.parameters:,} moved"),
        ]
        names, numbers, reasons = zip(*rows, strict=True)
        columns = [
            text("", names),
            Column("", list(map(strong, numbers))),
            text("", list(map(faint, reasons)), spare=1),
        ]
        yield from table(columns, width)


def _flat(sample: str) -> str:
    """Running text on one line. Its spaces stay spaces, so that it reads as text."""
    return escapes.printable(sample.replace("\n", "↵"))
