"""The box in which the prompt is typed."""

import re

from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.widgets import TextArea
from textual.widgets.text_area import Edit, EditResult

# A TextArea would break lines at some of these and pass others on to the terminal. So it holds stand-ins
# from the last private-use plane, and draws each as one mark. The tokens below it say which they are.
_UNSAFE = (*range(9), *range(11, 32), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A))
_HIDE = {code: 0x100000 + code for code in _UNSAFE}
_RESTORE = {stand_in: code for code, stand_in in _HIDE.items()}
_MARK = dict.fromkeys(_RESTORE, "¤")
_ACTIONS = {binding.key: binding.action for binding in Binding.make_bindings(TextArea.BINDINGS)}


class Editor(TextArea):
    def __init__(self) -> None:
        super().__init__(compact=True, highlight_cursor_line=False, placeholder="Type a prompt")
        self.cursor_blink = self.match_cursor_bracket = False
        self._agreed = ""  # what it held when it was last put or taken

    @property
    def changed(self) -> bool:
        return self.text != self._agreed

    def take(self) -> str:
        self._agreed = self.text
        return self._agreed.translate(_RESTORE)

    def put(self, prompt: str) -> None:
        if (hidden := prompt.translate(_HIDE)) != self._agreed:
            self._agreed = hidden
            self.load_text(hidden)
            self.move_cursor(self.document.end)
            self.call_after_refresh(self.scroll_cursor_visible)

    async def press(self, key: events.Key) -> None:
        if key.key in _ACTIONS:
            await self.run_action(_ACTIONS[key.key])
        elif key.character and (key.is_printable or key.key == "enter"):
            self.write(key.character)

    def write(self, text: str) -> None:
        if not self.read_only:
            self.replace(text, *self.selection, maintain_selection_offset=False)

    def on_resize(self) -> None:
        self.call_after_refresh(self.scroll_cursor_visible)

    def edit(self, edit: Edit) -> EditResult:
        edit.text = re.sub("\r\n?", "\n", edit.text).translate(_HIDE)  # terminals paste a line break as \r
        return super().edit(edit)

    def get_line(self, line_index: int) -> Text:
        return Text(self.document.get_line(line_index).translate(_MARK), end="", no_wrap=True)
