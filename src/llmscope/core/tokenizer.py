"""The one tokenizer interface that every command uses. A token is its bytes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from llmscope.errors import BadInput
from llmscope.schema.results import Tokens
from llmscope.schema.tokenize import WordTrace

SEGMENT = 32_768  # characters that one thread encodes at a time
SEGMENTS_AT_ONCE = 32  # the libraries take some 200 bytes a token while they work
SEAM = re.compile(r"(?<=\S)(?= \w)|(?<=\S\n)(?=\w)")
SEAM_MARGIN = 200  # characters on each side with which a seam is tried


class Encoded(NamedTuple):
    ids: list[int]
    starts: list[int]  # character offsets; the tokens of a split character all span that character
    ends: list[int]


def joined(parts: list[tuple[int, Encoded]]) -> Encoded:
    """Encodings one after another, each with the offset at which its text starts."""
    return Encoded(
        [id for _, part in parts for id in part.ids],
        [start + offset for offset, part in parts for start in part.starts],
        [end + offset for offset, part in parts for end in part.ends],
    )


class Tokenizer(ABC):
    """Encodes text alone: start and end tokens are for `Prompter` to add.

    `special` lets text like `<|endoftext|>` become that token. `continuing` says that the text follows
    other text, so that a SentencePiece-style tokenizer must not put a space of its own before it.
    """

    size: int
    specials: dict[str, int]
    start_id: int | None  # the token that can start a text, whether or not it does by default
    end_id: int | None
    prefix: list[int]  # what the tokenizer's library puts around every text
    suffix: list[int]
    adds_space = False

    def __init__(self) -> None:
        self._pieces = _Memo(lambda id: self.lookup(id) or b"<no token %d>" % id)

    @abstractmethod
    def lookup(self, id: int) -> bytes | None:
        """A token's bytes, or None: models often have more rows than tokens."""

    @abstractmethod
    def trace(self, text: str) -> list[WordTrace]:
        """The merges that make each word's tokens."""

    @abstractmethod
    def _ids(self, texts: list[str], special: bool, continuing: bool) -> list[list[int]]:
        """Encode several texts, on all cores."""

    def _encode(self, texts: list[str], special: bool, continuing: bool) -> list[Encoded]:
        """The same with offsets. As written here, it is for tokens that spell their text exactly."""
        return [self.spell_out(ids) for ids in self._ids(texts, special, continuing)]

    def alterations(self, text: str, ids: list[int], special: bool) -> list[str]:
        """What the tokenizer dropped from `text` or changed in it."""
        return []

    def ids(self, text: str, special: bool = False, continuing: bool = False) -> list[int]:
        first, *rest = self._segments(text)
        ids = self._ids([first], special, continuing)[0]
        for at in range(0, len(rest), SEGMENTS_AT_ONCE):
            for segment in self._ids(rest[at : at + SEGMENTS_AT_ONCE], special, True):
                ids += segment
        return ids

    def encode(self, text: str, special: bool = False, continuing: bool = False) -> Encoded:
        first, *rest = self._segments(text)
        whole, offset = self._encode([first], special, continuing)[0], len(first)
        for segment, part in zip(rest, self._encode(rest, special, True), strict=True):
            whole.ids.extend(part.ids)
            whole.starts.extend([start + offset for start in part.starts])
            whole.ends.extend([end + offset for end in part.ends])
            offset += len(segment)
        return whole

    def decode(self, ids: list[int]) -> bytes:
        return b"".join(self.pieces(ids))

    def written(self, id: int) -> bytes:
        """What a token adds to running text."""
        return self.lookup(id) or b""

    def pieces(self, ids: Iterable[int]) -> list[bytes]:
        return list(map(self._pieces.__getitem__, ids))

    def tokens(self, ids: list[int]) -> Tokens:
        return Tokens(ids, self.pieces(ids))

    def require_tokens(self, ids: list[int]) -> None:
        for id in set(ids):
            if id >= 1 << 32 or self.lookup(id) is None:
                raise BadInput(f"this vocabulary has no token with the id {id}. Check -m.")

    def spell_out(self, ids: list[int]) -> Encoded:
        """Offsets, by counting the bytes that begin a character."""
        distinct = list(set(ids))
        begun, midway = {}, {}
        for id, piece in zip(distinct, self.pieces(distinct), strict=True):
            begun[id] = sum(byte & 0xC0 != 0x80 for byte in piece)
            midway[id] = piece[0] & 0xC0 == 0x80
        edges = list(accumulate(map(begun.__getitem__, ids), initial=0))
        return Encoded(ids, [edge - midway[id] for edge, id in zip(edges, ids, strict=False)], edges[1:])

    @cached_property
    def special_pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self.specials, key=len, reverse=True)
        return re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    @cached_property
    def vocabulary(self) -> list[bytes | None]:
        return [self.lookup(id) for id in range(self.size)]

    def seam(self, text: str, after: int) -> int | None:
        """The first place past `after` where cutting the text changes none of its tokens."""
        for candidate, _ in zip(SEAM.finditer(text, after), range(50), strict=False):
            cut = candidate.start()
            left, right = text[max(0, cut - SEAM_MARGIN) : cut], text[cut : cut + SEAM_MARGIN]
            if len(right) < SEAM_MARGIN:
                return None
            if not self.special_pattern.search(left + right):
                alone, together = self._ids([left, left + right], False, False)
                if alone + self._ids([right], False, True)[0] == together:
                    return cut
        return None

    def _segments(self, text: str) -> Iterator[str]:
        """A long text in pieces, which bounds the libraries' memory and lets every core work."""
        cuts = [0]
        for after in range(SEGMENT, len(text), SEGMENT):
            nearby = text[after - SEAM_MARGIN : after + SEGMENT // 2]
            if (cut := self.seam(nearby, SEAM_MARGIN)) is not None:
                cuts.append(after - SEAM_MARGIN + cut)
        return (text[start:end] for start, end in pairwise([*cuts, len(text)]))


class _Memo(dict[int, bytes]):
    def __init__(self, find: Callable[[int], bytes]) -> None:
        self._find = find

    def __missing__(self, id: int) -> bytes:
        self[id] = self._find(id)
        return self[id]
