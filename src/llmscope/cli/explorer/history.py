"""Every prompt so far, as a tree: undoing and then going another way makes a branch."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Prompt(NamedTuple):
    text: str
    tail: tuple[int, ...] = ()  # appended tokens that stop within a character, and so are not yet text


@dataclass(eq=False)
class Step:
    prompt: Prompt
    parent: "Step | None" = None
    token: int | None = None  # the one that was appended; None if the text was typed
    children: list["Step"] = field(default_factory=list)
    latest: "Step | None" = None  # the child that was visited last


class History:
    def __init__(self, text: str) -> None:
        self.now = Step(Prompt(text))

    @property
    def taken(self) -> set[int | None]:
        """The tokens that have been appended here before."""
        return {child.token for child in self.now.children}

    def type(self, text: str) -> None:
        """A run of typing is one step."""
        if self.now.parent and self.now.token is None and not self.now.children:
            self.now.prompt = Prompt(text)
        else:
            self._enter(Step(Prompt(text), self.now))

    def append(self, token: int, prompt: Prompt) -> None:
        known = (child for child in self.now.children if child.token == token)
        self._enter(next(known, None) or Step(prompt, self.now, token))

    def undo(self) -> bool:
        return self._go(self.now.parent)

    def redo(self) -> bool:
        return self._go(self.now.latest)

    def branch(self) -> tuple[int, int] | None:
        """Which way was taken at the last fork, from 1, and how many there are."""
        fork = self._fork()
        return (fork.children.index(fork.latest) + 1, len(fork.children)) if fork and fork.latest else None

    def switch(self) -> bool:
        """Take the next way from the last fork, as far as it was followed."""
        if not ((fork := self._fork()) and fork.latest):
            return False
        self.now = fork
        self._enter(fork.children[(fork.children.index(fork.latest) + 1) % len(fork.children)])
        while len(self.now.children) == 1:
            self.redo()
        return True

    def _fork(self) -> Step | None:
        step = self.now.parent
        while step and len(step.children) < 2:
            step = step.parent
        return step

    def _enter(self, child: Step) -> None:
        if child not in self.now.children:
            self.now.children.append(child)
        self.now.latest = child
        self.now = child

    def _go(self, step: Step | None) -> bool:
        self.now = step or self.now
        return step is not None
