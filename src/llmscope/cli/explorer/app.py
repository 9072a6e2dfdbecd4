"""The screen: it hands keys to the actions and questions to the asker, and draws the state after each."""

from textual import events, on
from textual.app import App, ComposeResult
from textual.containers import Container
from textual.message import Message

from llmscope.cli.explorer import frame, panes
from llmscope.cli.explorer.actions import Actions
from llmscope.cli.explorer.asking import Asker, Reply
from llmscope.cli.explorer.editor import Editor
from llmscope.cli.explorer.keys import BY_NAME, VIEWS
from llmscope.cli.explorer.panes import Drawn
from llmscope.cli.explorer.shell import command_for
from llmscope.cli.explorer.state import SIDES, State, View
from llmscope.cli.explorer.widgets import Lines
from llmscope.session import Transport
from llmscope.views.drawing.lines import Canvas

ROOM_FOR_ALL = (100, 38)  # columns and rows from which the side panes each have a place
SHARE = 8  # the prompt and its tokens each get up to one row in this many


class Heard(Message):
    """From the asking thread: a reply, or a note on the way to one."""

    def __init__(self, news: Reply | str) -> None:
        super().__init__()
        self.news = news


class Explorer(App[None]):
    ENABLE_COMMAND_PALETTE = ALLOW_SELECT = False
    CSS = """
    Screen { padding: 0 1; overflow: hidden; layers: base over; }
    Lines { height: 0; }
    Editor { height: auto; padding: 0; scrollbar-size-vertical: 0; }
    Editor .text-area--cursor { color: ansi_default; background: ansi_default; text-style: reverse; }
    #panes { layout: grid; grid-size: 2; grid-gutter: 0 2; height: 1fr; }
    #panes Lines { height: 1fr; }
    #help { layer: over; height: 100%; display: none; }
    """

    def __init__(self, state: State, transport: Transport) -> None:
        # The terminal's own background and text, be they dark or light. NO_COLOR would otherwise make both black.
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"
        self.state, self.actions = state, Actions(state)
        self.problem = ""  # why the model could not be opened
        self.editor = Editor()
        self.panes = {view: Lines(view, fitted=view == "loss", view=view) for view in VIEWS}
        self._top, self._foot, self._help = Lines("top"), Lines("foot"), Lines("help", fitted=False)
        self._asker = Asker(transport, lambda news: self.post_message(Heard(news)))
        self._draw_is_due = False

    @property
    def command(self) -> str | None:
        return command_for(self.state, self.panes["next"].drawn.last_rank)

    def compose(self) -> ComposeResult:
        yield from (self._top, self.editor, self.panes["loss"])
        yield Container(*(self.panes[view] for view in VIEWS if view != "loss"), id="panes")
        yield from (self._foot, self._help)

    def on_mount(self) -> None:
        self._asker.start()
        self._update()

    def on_unmount(self) -> None:
        self._asker.close()

    def on_heard(self, heard: Heard) -> None:
        if isinstance(heard.news, str):
            self.state.message = heard.news
        elif heard.news.question.topic == "model" and heard.news.problem:
            self.problem = heard.news.problem
            self.exit(return_code=2)
            return
        else:
            self._asker.settle(heard.news.question)
            self.actions.receive(heard.news)
        self._update()

    async def on_event(self, event: events.Event) -> None:
        """Keys are handled here, one by one. Through Textual's queues, those that come together overtake each other."""
        if not isinstance(event, events.Key | events.Paste):
            await super().on_event(event)
            return
        self.app_focus = True
        if isinstance(event, events.Paste):
            self.set_focus(self.editor)
            self.editor.write(event.text)
        elif not self._press_anywhere(event.key):
            if self.focused:
                await self.editor.press(event)
            else:
                self._press(event.key)
        if self.editor.changed:
            self.actions.type(self.editor.take())
        self._update()

    def _press_anywhere(self, key: str) -> bool:
        """Whether the key is one that means the same in the prompt as outside it."""
        if key in ("ctrl+c", "ctrl+q"):
            self.exit(return_code=130 if key == "ctrl+c" else 0)
        elif self._help.display:
            self._help.display = False
        elif key in ("tab", "shift+tab", "escape"):
            self.set_focus(None if self.focused or key == "escape" else self.editor)
        elif key == "ctrl+r":
            self.state.forget_failures()
        else:
            return False
        return True

    def _press(self, name: str) -> None:
        if key := BY_NAME.get(name):
            self.actions.do(key.actions[name], key.at_once)
        elif name == "c" and (command := self.command):
            self.copy_to_clipboard(command)
            self.state.message = "Copied, if the terminal allows it. Leaving also prints the command."
        elif name == "question_mark":
            self._help.display = True
        elif name == "q":
            self.exit()

    def on_lines_clicked(self, clicked: Lines.Clicked) -> None:
        self.set_focus(None)
        self.actions.do(clicked.action)
        self._update()

    def on_click(self) -> None:
        self._help.display = False

    @on(Lines.Resized)
    @on(events.DescendantFocus)
    @on(events.DescendantBlur)
    def _update(self) -> None:
        """Bring the editor into line with the state. The rest waits for any keys that have already come."""
        self.editor.put(self.state.prompt.text)
        self.editor.read_only = self.state.request.chat  # until its template is known
        if not self._draw_is_due:
            self._draw_is_due = self.call_later(self._ask_and_draw)

    def _ask_and_draw(self) -> None:
        state, (columns, rows) = self.state, self.size
        self._draw_is_due = False
        state.editing = self.focused is not None
        state.all_sides = columns >= ROOM_FOR_ALL[0] and rows >= ROOM_FOR_ALL[1]
        self._asker.want(state.wanted())

        width, share = max(10, columns - 2), max(1, rows // SHARE)
        self.editor.styles.max_height = share
        self._top.show(Drawn([frame.prompt_heading(state, width)]))
        self._draw_pane("loss", width, share + 2)
        for view, pane in self.panes.items():
            pane.display = view not in SIDES or view in state.sides
            if pane.display and view != "loss":
                self._draw_pane(view, max(10, pane.size.width), pane.size.height)
        self._foot.show(Drawn(frame.foot(state, self.command, width, 2 if share < 5 else 3)))
        if self._help.display:
            self._help.show(Drawn(frame.help_page(width)))

    def _draw_pane(self, view: View, width: int, height: int) -> None:
        # Sixteen colours cannot make an even scale.
        canvas = Canvas(width, not self.no_color and self.console.color_system in ("256", "truecolor"))
        body = panes.draw(view, self.state, canvas, height - 1)
        heading = frame.pane_heading(view, self.state, width, body.more)
        self.panes[view].show(body.under(heading))
