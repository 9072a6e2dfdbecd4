"""A model's own chat template, rendered as transformers renders it but without importing it."""

import json
import re
from datetime import datetime
from typing import Any, NamedTuple, NoReturn

import jinja2
import jinja2.sandbox

from llmscope.core.files import Files
from llmscope.core.hub_tokenizer import HubTokenizer
from llmscope.errors import BadInput, Error, first_line
from llmscope.schema.requests import Message

# Marks where the assistant's text is, for transformers' own use; `turns` are found without it.
GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")
PRIVATE = re.compile("[\U000f0000-\U0010ffff]")


class Turn(NamedTuple):
    """Where a message's content is in the rendered chat."""

    role: str
    start: int
    end: int


class Chat(NamedTuple):
    text: str
    turns: list[Turn]
    markers: list[tuple[int, int]]  # the spans of the special tokens that the template itself wrote


class Template:
    def __init__(self, files: Files, tokenizer: HubTokenizer) -> None:
        if files.has("chat_template.jinja"):
            source = (files.folder / "chat_template.jinja").read_text(encoding="utf-8")
        else:
            source = tokenizer.settings.get("chat_template") or ""
        if isinstance(source, list):
            source = {entry["name"]: entry["template"] for entry in source}.get("default")
        if not source:
            raise Error(
                f"{files.name} has no chat template. Give it plain text, or use a chat model such as "
                "HuggingFaceTB/SmolLM2-135M-Instruct."
            )
        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = lambda value, ensure_ascii=False, **options: json.dumps(
            value, ensure_ascii=ensure_ascii, **options
        )
        environment.globals |= {"raise_exception": _refuse, "strftime_now": _now, **tokenizer.named}
        source = GENERATION_TAG.sub(lambda tag: f"{tag[1]}{'endif' if tag[2] else 'if true'}{tag[3]}", source)
        try:
            self._template = environment.from_string(source)
        except jinja2.TemplateError as error:
            raise Error(f"the chat template of {files.name} is broken: {first_line(error)}.") from error
        self._specials = tokenizer.special_pattern

    def render(self, messages: list[Message], for_reply: bool) -> Chat:
        """Templates may trim or rewrite what they are given, so contents are followed with private marks."""
        contents = [message.content for message in messages]
        text = self._fill(messages, contents, for_reply)
        used = set(text).union(*contents)
        unused = (chr(code) for code in range(0xF0000, 0x110000) if chr(code) not in used)

        # With a letter of each spelled-out special token hidden, only the template's own are left.
        blot = next(unused)
        blotted = [self._specials.sub(lambda found: blot + found[0][1:], content) for content in contents]
        disguised = text if blotted == contents else self._fill(messages, blotted, for_reply)
        if len(disguised) != len(text):
            raise BadInput("the chat template reacts to special-token text in a message. Add --special.")
        markers = [found.span() for found in self._specials.finditer(disguised)]

        marks = [next(unused) for _ in messages]
        marked = [_mark_end(content, mark) for content, mark in zip(contents, marks, strict=True)]
        return Chat(text, _turns(text, self._fill(messages, marked, for_reply), messages, marks), markers)

    def _fill(self, messages: list[Message], contents: list[str], for_reply: bool) -> str:
        turns = [{"role": m.role, "content": content} for m, content in zip(messages, contents, strict=True)]
        try:
            return self._template.render(messages=turns, add_generation_prompt=for_reply, tools=None, documents=None)
        except (jinja2.TemplateError, TypeError) as error:
            raise BadInput(f"the model's chat template refuses this chat: {first_line(error)}.") from error


def _mark_end(content: str, mark: str) -> str:
    body = content.rstrip()
    return body + mark + content[len(body) :] if body else content


def _turns(text: str, marked: str, messages: list[Message], marks: list[str]) -> list[Turn]:
    """Each content is as much of its message as stands before, and after, that message's mark."""
    message_of = dict(zip(marks, messages, strict=True))
    if marked.translate(dict.fromkeys(map(ord, marks))) != text:
        raise BadInput("the chat template rewrites a message beyond recognition, so its roles are unknown.")
    turns = []
    for earlier, found in enumerate(each for each in PRIVATE.finditer(marked) if each[0] in message_of):
        message, at = message_of[found[0]], found.start() - earlier
        body = message.content.rstrip()
        before = _agreement(body[::-1], text[max(0, at - len(body)) : at][::-1])
        after = _agreement(message.content[len(body) :], text[at : at + len(message.content)])
        turns.append(Turn(message.role, at - before, at + after))
    return turns


def _agreement(one: str, other: str) -> int:
    """For how many characters two texts begin alike."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))


def _refuse(message: Any) -> NoReturn:
    raise jinja2.TemplateError(message)


def _now(pattern: str) -> str:
    return datetime.now().strftime(pattern)
