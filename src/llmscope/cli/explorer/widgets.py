"""Lines of spans on Textual's screen. They go as segments, so no text is ever read as markup."""

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from llmscope.cli.explorer.actions import Action
from llmscope.cli.explorer.panes import Drawn
from llmscope.cli.explorer.state import View
from llmscope.views.drawing.lines import clipped

WHEEL = 3  # rows


class Lines(Widget):
    """With `fitted`, it is as high as what it shows."""

    class Clicked(Message):
        def __init__(self, action: Action) -> None:
            super().__init__()
            self.action = action

    class Resized(Message):
        pass

    def __init__(self, id: str, fitted: bool = True, view: View | None = None) -> None:
        super().__init__(id=id)
        self.drawn, self._fitted, self._view = Drawn([]), fitted, view

    def show(self, drawn: Drawn) -> None:
        before, self.drawn = self.drawn, drawn
        if self._fitted and len(drawn.lines) != len(before.lines):
            self.styles.height = len(drawn.lines)
        if drawn.lines != before.lines:
            self.refresh()

    def render_line(self, y: int) -> Strip:
        base, width = self.rich_style, self.size.width
        spans = clipped(self.drawn.lines[y], width) if y < len(self.drawn.lines) else []
        segments = [Segment(span.text, base + Style.parse(span.style) if span.style else base) for span in spans]
        return Strip(segments).adjust_cell_length(width, base)

    def on_resize(self) -> None:
        self.post_message(self.Resized())

    def on_click(self, event: events.Click) -> None:
        for target in self.drawn.targets:
            if target.row == event.y and event.x in target.columns:
                self.post_message(self.Clicked(target.other if event.button == 3 and target.other else target.action))

    def on_mouse_scroll_down(self) -> None:
        self._wheel(WHEEL)

    def on_mouse_scroll_up(self) -> None:
        self._wheel(-WHEEL)

    def _wheel(self, rows: int) -> None:
        if view := self._view:
            self.post_message(self.Clicked(lambda do: do.scroll(view, rows)))
