from collections.abc import Iterator

from llmscope.schema.records import Record
from llmscope.schema.results import label
from llmscope.schema.tokenize import Tokenize, Tokenized
from llmscope.views.rows import Columns, Rows

FIELDS = {
    "tokens": ["position", "id", "token", "start", "end", "bytes"],
    "count": ["count"],
    "ids": ["ids"],
    "text": ["text"],
    "trace": ["word", "step", "rank", "left", "right", "token", "pieces"],
}


class View(Rows[Tokenize, Tokenized]):
    NAMES = ("path", "role", *dict.fromkeys(field for fields in FIELDS.values() for field in fields))

    def __init__(self, request: Tokenize) -> None:
        super().__init__(request)
        # A long document comes in parts, so these run on from one result to the next.
        self._counts: dict[str, tuple[int, int]] = {}  # by model: the input, and its tokens so far
        self._ids: list[int] = []
        self._over: list[str] = []

    def own_fields(self) -> list[str]:
        roles = self.request.chat and self.request.show == "tokens"
        return ["path"] * self.several_files + FIELDS[self.request.show] + ["role"] * roles

    @property
    def one_per_input(self) -> bool:
        return self.request.show in ("count", "ids", "text")

    def observe(self, model: str, record: Record, result: Tokenized) -> None:
        input, count = self._counts.get(model, (0, 0))
        count = result.count + (count if input == result.input and record.input.offset else 0)
        self._counts[model] = result.input, count
        limit = self.request.fail_over
        if limit is not None and count > limit and not record.input.more:
            name = record.path or record.place or "the text"
            self._over.append(f"{name} has {count:,} tokens in {model}, over the limit of {limit:,}.")

    @property
    def checks(self) -> bool:
        return self.request.fail_over is not None

    def findings(self) -> list[str]:
        return self._over

    def columns(self, model: str, record: Record, result: Tokenized) -> Iterator[Columns]:
        count, tokens, last = self._counts[model][1], result.tokens, not record.input.more
        match self.request.show:
            case "tokens" if tokens is not None:
                pieces = set(tokens.pieces)
                labels, hexes = ({piece: label(piece) for piece in pieces}, {piece: piece.hex() for piece in pieces})
                yield {
                    "position": list(range(count - result.count, count)),
                    "id": tokens.ids,
                    "token": [labels[piece] for piece in tokens.pieces],
                    "start": result.starts,
                    "end": result.ends,
                    "bytes": [hexes[piece] for piece in tokens.pieces],
                    "role": result.roles,
                }
            case "count" if last:
                yield {"count": count}
            case "ids" if tokens is not None:
                self._ids = self._ids if record.input.offset else []
                self._ids += tokens.ids
                if last:
                    yield {"ids": tuple(self._ids)}
            case "text":
                yield {"text": label(result.decoded)}
            case "trace":
                yield from _merges(result)

    def takes_parts(self, drawn: bool) -> bool:
        request = self.request
        one_after_another = request.show == "count" or (len(request.models) == 1 and not drawn)
        return one_after_another and request.show not in ("text", "trace") and not (request.chat or request.truncate)

    def is_bare(self, alone: bool, on_screen: bool) -> bool:
        return self.one_per_input and not self.carried and len(self.request.models) == 1

    def bare(self, model: str, record: Record, result: Tokenized, alone: bool) -> bytes:
        if self.request.show == "text":
            return result.decoded + (b"" if alone else b"\n")
        count = self._counts[model][1]
        path = f"\t{record.path}" if self.several_files else ""
        ending = "" if record.input.more else path.replace("\n", "\\n") + "\n"
        if result.tokens is None or self.request.show == "count":
            return f"{count}{ending}".encode(errors="surrogateescape") if ending else b""
        gap = " " if count > result.count > 0 else ""
        return (gap + " ".join(map(str, result.tokens.ids)) + ending).encode(errors="surrogateescape")


def _merges(result: Tokenized) -> Iterator[Columns]:
    """Step 0 is the word before any merge."""
    for word in result.words:
        merges = word.merges
        states = [word.start, *(merge.pieces for merge in merges)]
        # Some vocabularies take a whole word that they know, even if no merges lead to it.
        looked_up = [] if states[-1] == word.tokens.pieces else [None]
        yield {
            "word": label(b"".join(word.start)),
            "step": list(range(len(states) + len(looked_up))),
            "rank": [None, *(merge.rank for merge in merges), *looked_up],
            "left": [None, *(label(merge.left) for merge in merges), *looked_up],
            "right": [None, *(label(merge.right) for merge in merges), *looked_up],
            "token": [None, *(label(merge.left + merge.right) for merge in merges), *looked_up],
            "pieces": [tuple(map(label, state)) for state in states + [word.tokens.pieces] * len(looked_up)],
        }
