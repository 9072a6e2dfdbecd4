"""From a user's input to the tokens that a model reads: start token, special text, chat, context, length."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING

from llmscope.core.model import Model
from llmscope.core.tokenizer import Encoded, joined
from llmscope.core.words import space_between
from llmscope.errors import BadInput, Error
from llmscope.schema.requests import Input, Message, TextRequest
from llmscope.schema.results import label

if TYPE_CHECKING:
    from llmscope.core.chat import Chat

Noting = Callable[[str, str, int | None], None]  # kind, text, input


@dataclass
class Prompt:
    text: str  # all that the model reads, with any context or chat template
    ids: list[int]
    starts: list[int]  # character offsets into `text`, for the tokens after `lead`
    ends: list[int]
    lead: int = 0  # tokens put before the text
    roles: list[str] | None = None
    # The parts of the text that the user asked about, as ranges of characters and of positions.
    spans: list[tuple[int, int]] = field(default_factory=list)
    subject: list[range] = field(default_factory=list)
    origin: int = 0  # where the user's own offsets count from

    def positions(self, start: int, end: int) -> range:
        """The tokens that overlap these characters."""
        return range(self.lead + bisect_right(self.ends, start), self.lead + bisect_left(self.starts, end))


class Prompter:
    """Reads inputs for one model under one request's flags.

    `wants_start` turns the start token on where the model has one and the user has not decided.
    """

    def __init__(self, model: Model, request: TextRequest, note: Noting, wants_start: bool = False) -> None:
        self._model, self._request, self._note = model, request, note
        self.tokenizer = tokenizer = model.tokenizer
        if request.bos and tokenizer.start_id is None:
            raise Error(f"{model.name} has no start token. Leave out --bos.")
        start = tokenizer.prefix or ([] if tokenizer.start_id is None else [tokenizer.start_id])
        if request.bos is not None:
            self.start, self.rule = (start, "--bos") if request.bos else ([], "--no-bos")
        elif request.chat:
            self.start, self.rule = [], "chat template"
        elif wants_start and start and not tokenizer.prefix:
            self.start, self.rule = start, "to score the whole text"
        else:
            self.start, self.rule = tokenizer.prefix, "tokenizer"
        # What ends a text for an encoder, such as [SEP]. A prompt that is to be continued never gets it.
        self.closing = [] if request.chat or request.bos is False else tokenizer.suffix
        if request.chat:
            _ = model.chat_template  # a model without one fails once, not once per line

    def read(self, item: Input, for_reply: bool = True, offsets: bool = True) -> Prompt:
        """`for_reply` ends a chat with the opening of the assistant's turn. Offsets cost time and memory."""
        if self._request.chat:
            return self._read_chat(item, for_reply)
        prompt = self._started(item, item.text, self._encode(item, item.text, offsets=offsets))
        prompt.spans, prompt.subject = [(0, len(item.text))], [range(prompt.lead, len(prompt.ids))]
        return prompt

    def read_after(self, context: str, item: Input, exact: bool) -> Prompt:
        """The text as the continuation of a context. No token spans the two."""
        text = item.text
        if self._request.chat:
            turns = [Message("user", context), Message("assistant", text)]
            return self._read_chat(item, for_reply=False, turns=turns)
        glue = ""
        if not exact:
            # A space belongs to the word after it: alone, it is a token that the model seldom sees.
            moved = context.endswith(" ") and not text[:1].isspace()
            context, glue = (context[:-1], " ") if moved else (context, space_between(context, text))
        before, after = self._encode(item, context), self._encode(item, glue + text, continuing=bool(context))
        prompt = self._started(item, context + glue + text, joined([(0, before), (len(context), after)]))
        prompt.origin = len(context + glue)
        prompt.spans = [(prompt.origin, len(prompt.text))]
        prompt.subject = [range(len(prompt.ids) - len(after.ids), len(prompt.ids))]
        self._note_cut(item, prompt, len(context))
        return prompt

    def fit(self, item: Input, prompt: Prompt, limit: int | None, room: int = 0) -> Prompt:
        """Hold a prompt to `limit` tokens. Truncating also leaves `room` for tokens to come."""
        if not prompt.ids:
            raise BadInput("the text has no tokens. Give some text, or add --bos to start from nothing.")
        if limit is None or len(prompt.ids) <= limit - room * self._request.truncate:
            return prompt
        if not self._request.truncate:
            raise BadInput(
                f"the text has {len(prompt.ids):,} tokens and {self._model.name} reads at most {limit:,}. "
                "Shorten it, or add --truncate to keep its end."
            )
        spoken = (at for at, role in enumerate(prompt.roles or []) if role not in ("template", "system"))
        head = next(spoken, prompt.lead)
        tail = limit - min(room, (limit - head) // 2) - head
        if len(prompt.ids) <= head + tail:
            return prompt
        if tail < 1:
            raise BadInput(f"the system prompt alone fills the model's {limit:,} tokens. Shorten it.")
        dropped = range(head, len(prompt.ids) - tail)
        self._note("truncated", f"{len(dropped):,} tokens were dropped from the start.", item.number)
        del prompt.ids[head : dropped.stop]
        for offsets in (prompt.starts, prompt.ends):
            del offsets[head - prompt.lead : dropped.stop - prompt.lead]
        if prompt.roles:
            del prompt.roles[head : dropped.stop]
        prompt.subject = [
            range(*(min(at, max(head, at - len(dropped))) for at in (part.start, part.stop))) for part in prompt.subject
        ]
        return prompt

    def _remark(self, item: Input, text: str, ids: list[int]) -> None:
        remark(self._model, self._note, item, text, ids, self._request.special)

    def _encode(self, item: Input, text: str, continuing: bool = False, offsets: bool = True) -> Encoded:
        how = text, self._request.special, continuing or item.offset > 0
        encoded = self.tokenizer.encode(*how) if offsets else Encoded(self.tokenizer.ids(*how), [], [])
        self._remark(item, text, encoded.ids)
        return encoded

    def _started(self, item: Input, text: str, encoded: Encoded) -> Prompt:
        start = [] if item.offset or encoded.ids[: len(self.start)] == self.start else self.start  # never twice
        return Prompt(text, start + encoded.ids, encoded.starts, encoded.ends, lead=len(start))

    def _note_cut(self, item: Input, prompt: Prompt, cut: int) -> None:
        left, right = prompt.text[max(0, cut - 50) : cut], prompt.text[cut : cut + 50]
        alone = [id for part in (left, right) for id in self.tokenizer.ids(part, continuing=True)]
        if left and prompt.subject[0] and alone != self.tokenizer.ids(left + right, continuing=True):
            at = prompt.subject[0].start
            last, first = ("".join(self.tokenizer.tokens(prompt.ids[i : i + 1]).labels) for i in (at - 1, at))
            self._note(
                "cut",
                f"the context ends in {last!r} and the scored text starts with {first!r}; "
                "written as one text they would be cut differently.",
                item.number,
            )

    def _read_chat(self, item: Input, for_reply: bool, turns: list[Message] | None = None) -> Prompt:
        system = [] if self._request.system is None else [Message("system", self._request.system)]
        messages = system + (item.messages or turns or [Message("user", item.text)])
        chat = self._model.chat_template.render(messages, for_reply and messages[-1].role != "assistant")
        encoded = self._encode_chat(chat)
        for message in messages:
            self._remark(item, message.content, encoded.ids)
        if self._request.bos is False and encoded.ids[:1] == self.tokenizer.prefix[:1]:
            encoded = Encoded(*(column[1:] for column in encoded))

        prompt = self._started(item, chat.text, encoded)
        prompt.roles = ["template"] * len(prompt.ids)
        for turn in chat.turns:
            for position in prompt.positions(turn.start, turn.end):
                prompt.roles[position] = turn.role
        if item.messages:
            # An assistant's turn includes the token that ends it: the model has to choose that too.
            closing = dict(chat.markers)
            prompt.spans = [(turn.start, turn.end) for turn in chat.turns if turn.role == "assistant"]
            prompt.subject = [prompt.positions(start, closing.get(end, end)) for start, end in prompt.spans]
        elif item.text.strip() and chat.turns:
            _, start, end = chat.turns[-1]
            prompt.spans, prompt.subject = [(start, end)], [prompt.positions(start, end)]
            prompt.origin = start - item.text.find(chat.text[start:end])
        return prompt

    def _encode_chat(self, chat: "Chat") -> Encoded:
        """The whole chat in one go, and then again only what spells a special token inside a message."""
        whole = self.tokenizer.encode(chat.text, special=True)
        if self._request.special or len(self.tokenizer.special_pattern.findall(chat.text)) == len(chat.markers):
            return whole
        parts = []
        edges = sorted({0, len(chat.text), *(edge for span in chat.markers for edge in span)})
        for start, end in pairwise(edges):
            text = chat.text[start:end]
            own = slice(bisect_left(whole.starts, start), bisect_left(whole.starts, end))
            if (start, end) in chat.markers or not self.tokenizer.special_pattern.search(text):
                parts.append((0, Encoded(whole.ids[own], whole.starts[own], whole.ends[own])))
            else:
                spaced = self.tokenizer.tokens(whole.ids[own][:1]).labels[0][:1] == " " != text[0]
                parts.append((start, self.tokenizer.encode(text, continuing=not spaced)))
        return joined(parts)


def remark(model: Model, note: Noting, item: Input, text: str, ids: list[int], special: bool) -> None:
    """Say where the tokens are not what the text suggests."""
    tokenizer = model.tokenizer
    if not special and (found := tokenizer.special_pattern.search(text)):
        note("special", f"{found[0]} was read as ordinary text. --special makes it one token.", item.number)
    for alteration in tokenizer.alterations(text, ids, special):
        note(f"{model.name} {alteration.split()[0]}", f"the tokenizer of {model.name} {alteration}.", item.number)


def word_ids(model: Model, word: str, before: str | None, exact: bool, special: bool) -> list[int]:
    """The tokens of a word as it stands after `before`, or anywhere in running text if that is None."""
    tokenizer = model.tokenizer
    as_typed = exact or (special and tokenizer.special_pattern.match(word))
    ids = tokenizer.ids(word if as_typed else space_between(before, word) + word, special, before != "")
    if not ids:
        raise BadInput(f"{word!a} has no tokens in {model.name}.")
    return ids


def spelled(model: Model, ids: list[int]) -> str:
    return " ".join(repr(label(piece)) for piece in model.tokenizer.pieces(ids))
