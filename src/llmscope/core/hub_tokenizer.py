"""A repository's tokenizer.json, run as it is by the tokenizers library."""

import json
import re
from functools import cached_property
from typing import Any

import tokenizers
from tokenizers import normalizers

from llmscope.core.files import Files
from llmscope.core.merging import replay
from llmscope.core.tokenizer import Encoded, Tokenizer, joined
from llmscope.errors import Error
from llmscope.schema.tokenize import WordTrace

# Byte-level vocabularies write printable Latin-1 bytes as themselves, and the rest from U+0100 up.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {chr(256 + n): byte for n, byte in enumerate(_OTHERS)}
BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")


class HubTokenizer(Tokenizer):
    def __init__(self, files: Files) -> None:
        super().__init__()
        self._library = library = _read(files)
        self.settings = files.settings("special_tokens_map.json") | files.settings("tokenizer_config.json")
        self.named = {
            key: value["content"] if isinstance(value, dict) else value
            for key, value in self.settings.items()
            if key.endswith("_token") and value and isinstance(value, dict | str)
        }
        library.no_padding()
        library.no_truncation()
        self.prefix, self.suffix = _wrapping(library)
        library.post_processor = None  # it would also trim spaces out of the offsets
        self._declare_specials()

        added = library.get_added_tokens_decoder()
        self._added = {id: token.content.encode() for id, token in added.items()}
        self.specials = {token.content: id for id, token in added.items() if token.special}
        self.size = max(library.get_vocab_size(with_added_tokens=False), max(added, default=-1) + 1)
        self.start_id = self.prefix[0] if self.prefix else self._role_id("bos", files.config)
        self.end_id = self._role_id("eos", files.config)

        stages = "".join(repr(stage) for stage in (library.normalizer, library.pre_tokenizer, library.decoder))
        self._byte_level = "ByteLevel" in stages
        self._marks_spaces = "▁" in stages
        self._byte_fallback = bool(getattr(library.model, "byte_fallback", "ByteFallback" in stages))
        self._unknown_id = self._find_unknown()
        self.adds_space = self.pieces(library.encode("a").ids[:1]) in ([b" "], [b" a"])

    def _declare_specials(self) -> None:
        """tokenizer_config.json can name special tokens that tokenizer.json does not mark as such."""
        library = self._library
        known = {token.content for token in library.get_added_tokens_decoder().values() if token.special}
        listed = self.settings.get("added_tokens_decoder") or {}
        for _, token in sorted(listed.items(), key=lambda entry: int(entry[0])):
            if library.token_to_id(token["content"]) is None:
                flags = {key: value for key, value in token.items() if isinstance(value, bool)}
                library.add_tokens([tokenizers.AddedToken(token["content"], **flags)])
        named = [text for text in self.named.values() if library.token_to_id(text) is not None]
        library.add_special_tokens([text for text in named if text not in known])

    def _role_id(self, role: str, config: dict[str, Any]) -> int | None:
        if f"{role}_token" in self.named:
            return self.specials.get(self.named[f"{role}_token"])
        id = config.get(f"{role}_token_id")
        return id if id in self.specials.values() else None

    def _find_unknown(self) -> int | None:
        model = self._library.model
        if isinstance(model, tokenizers.models.Unigram):
            return self.specials.get(self.named.get("unk_token", "<unk>"))
        return self._library.token_to_id(model.unk_token) if model.unk_token else None

    def lookup(self, id: int) -> bytes | None:
        if id in self._added:
            return self._added[id]
        token = self._library.id_to_token(id)
        return None if token is None else self._spell(token)

    def _spell(self, token: str) -> bytes:
        if self._byte_level and BYTE_OF.keys() >= set(token):
            return bytes(map(BYTE_OF.__getitem__, token))
        if self._byte_fallback and (byte := BYTE_TOKEN.fullmatch(token)):
            return bytes.fromhex(byte[1])
        return (token.replace("▁", " ") if self._marks_spaces else token).encode()

    def written(self, id: int) -> bytes:
        piece, model = super().written(id), self._library.model
        if inside := (getattr(model, "continuing_subword_prefix", None) or "").encode():
            return piece.removeprefix(inside) if piece.startswith(inside) else b" " + piece
        ending = (getattr(model, "end_of_word_suffix", None) or "").encode()
        return piece.replace(ending, b" ") if ending else piece

    def decode(self, ids: list[int]) -> bytes:
        if self._byte_level:
            return super().decode(ids)  # the library would turn part of a character into U+FFFD
        return str(self._library.decode(ids, skip_special_tokens=False)).encode()

    @cached_property
    def _without_space(self) -> tokenizers.Tokenizer:
        """The same tokenizer, less the space that it puts before a text."""

        def edit(node: dict[str, Any]) -> dict[str, Any]:
            if node.get("type") == "Prepend":
                return {"type": "Sequence", "normalizers": []}
            if node.get("type") == "Metaspace":
                return node | {"prepend_scheme": "never"}
            return node | {"add_prefix_space": False} if node.get("type") == "ByteLevel" else node

        library = tokenizers.Tokenizer.from_str(json.dumps(json.loads(self._library.to_str(), object_hook=edit)))
        if "WhitespaceSplit" in repr(library.pre_tokenizer):
            # T5's kind drops all white space and then marks every word. Mark those that follow some instead.
            steps = [normalizers.Strip(left=False), normalizers.Replace(tokenizers.Regex(r"\s+"), "▁")]
            library.normalizer = normalizers.Sequence([*filter(None, [library.normalizer]), *steps])
        return library

    def _configured(self, special: bool, continuing: bool) -> tokenizers.Tokenizer:
        library = self._without_space if continuing and self.adds_space else self._library
        library.encode_special_tokens = not special  # true means: encode them as ordinary text
        return library

    def _ids(self, texts: list[str], special: bool, continuing: bool) -> list[list[int]]:
        if any(map(self.special_pattern.search, texts)):
            return [encoded.ids for encoded in self._encode(texts, special, continuing)]
        library = self._configured(special, continuing)
        return [encoding.ids for encoding in library.encode_batch_fast(texts)] if texts else []

    def _encode(self, texts: list[str], special: bool, continuing: bool) -> list[Encoded]:
        encodings = self._configured(special, continuing).encode_batch(texts) if texts else []
        results = []
        for text, encoding in zip(texts, encodings, strict=True):
            offsets = encoding.offsets
            encoded = Encoded(encoding.ids, [start for start, _ in offsets], [end for _, end in offsets])
            if (found := self.special_pattern.search(text)) and not special:
                encoded = self._keep_as_text(text, encoded)
            elif found and continuing and self.adds_space:
                # Only the text's start goes without a space: what follows a special token may still get one.
                [before] = self._encode([text[: found.start()]], special, continuing)
                [after] = self._encode([text[found.start() :]], special, continuing=False)
                encoded = joined([(0, before), (found.start(), after)])
            if self._lost_bytes and not self._library.normalizer and self._lost_in(text):
                encoded = self._realign(text, encoded)
            results.append(encoded)
        return results

    def _keep_as_text(self, text: str, encoded: Encoded) -> Encoded:
        """A unigram vocabulary holds `</s>` as an ordinary piece too, and would pick it. Cut it in two."""
        kept = Encoded([], [], [])
        for id, start, end in zip(*encoded, strict=True):
            spelled = text[start:end]
            parts = [(id, start, end)]
            if len(spelled) > 1 and self.specials.get(spelled) == id:
                parts = [
                    (token.id, begin, stop)
                    for begin, stop in ((start, start + 1), (start + 1, end))
                    for token in self._library.model.tokenize(text[begin:stop])
                ]
            for part in parts:
                for column, value in zip(kept, part, strict=True):
                    column.append(value)
        return kept

    @cached_property
    def _lost_bytes(self) -> bytes:
        """The bytes that a byte-level vocabulary has no token for, and silently skips."""
        missing = (byte for symbol, byte in BYTE_OF.items() if self._library.token_to_id(symbol) is None)
        return bytes(missing) if self._byte_level and self._unknown_id is None else b""

    def _lost_in(self, text: str) -> list[str]:
        """The characters of `text` that get no token, or only part of one, and not even an unknown one."""
        if self._byte_level:
            data = text.encode()
            if len(data.translate(None, self._lost_bytes)) == len(data):
                return []
            return [char for char in dict.fromkeys(text) if set(char.encode()) & set(self._lost_bytes)]
        if self._unknown_id is not None or self._byte_fallback:
            return []
        return [char for char in dict.fromkeys(text) if char.strip() and not self._library.encode(char).ids]

    def _realign(self, text: str, encoded: Encoded) -> Encoded:
        """The library's offsets slip after a skipped byte."""
        owner = [at for at, char in enumerate(text) for byte in char.encode() if byte not in self._lost_bytes]
        pieces = self.pieces(encoded.ids)
        if sum(map(len, pieces)) != len(owner):
            return encoded
        aligned, at = Encoded(encoded.ids, [], []), 0
        for piece in pieces:
            aligned.starts.append(owner[at])
            at += len(piece)
            aligned.ends.append(owner[at - 1] + 1)
        return aligned

    def alterations(self, text: str, ids: list[int], special: bool) -> list[str]:
        found = []
        if lost := self._lost_in(text):
            found.append(f"drops {_named(lost)}: it has no token for that")
        if self._library.normalizer and (change := self._normalisation(text)):
            found.append(change)
        if self._unknown_id is not None and self._unknown_id in ids:
            spans = (span for id, *span in zip(*self.encode(text, special), strict=True) if id == self._unknown_id)
            parts = dict.fromkeys(text[start:end] for start, end in spans)
            if unknown := [part for part in parts if part.strip() not in self.specials]:
                found.append(f"does not know {_named(unknown)}, and reads one unknown token instead")
        return found

    def _normalisation(self, text: str) -> str | None:
        """The first word that the normaliser changes, other than in its spacing."""

        def changed(part: str) -> str | None:
            normal = "".join(self._library.normalizer.normalize_str(part).replace("▁", " ").split())
            return normal if normal != "".join(part.replace("▁", " ").split()) else None

        for block in re.finditer(r"(?s).{1,4096}\S{0,100}", text):
            for word in block[0].split() if changed(block[0]) is not None else ():
                if (normal := changed(word)) is not None:
                    return f"normalises the text: it reads {word[:40]!a} as {normal[:40]!a}"
        return None

    @cached_property
    def _merge_ranks(self) -> dict[tuple[str, str], int]:
        merges = json.loads(self._library.to_str())["model"]["merges"]
        return {(left, right): rank for rank, (left, right) in enumerate(merges, 1)}

    def trace(self, text: str) -> list[WordTrace]:
        model = self._library.model
        if not isinstance(model, tokenizers.models.BPE) or model.continuing_subword_prefix:
            raise Error(f"--trace replays BPE merges, and this is a {type(model).__name__} tokenizer.")
        encoding = self._configured(special=False, continuing=False).encode(text)
        words: dict[int | None, list[int]] = {}
        for word, id in zip(encoding.word_ids, encoding.ids, strict=True):
            words.setdefault(word, []).append(id)

        traces = []
        for ids in words.values():
            # A word's own tokens, taken apart, are what the merges start from: normalised, pre-tokenised,
            # and with anything outside the alphabet already replaced.
            start = [symbol for id in ids for symbol in self._symbols(id)]
            merges, _ = replay(start, lambda left, right: self._merge_ranks.get((left, right)), self._spell)
            traces.append(WordTrace([self._spell(symbol) for symbol in start], merges, self.tokens(ids)))
        return traces

    def _symbols(self, id: int) -> list[str]:
        token = str(self._library.id_to_token(id))
        if id in self._added or id == self._unknown_id or (self._byte_fallback and BYTE_TOKEN.fullmatch(token)):
            return [token]
        suffix = self._library.model.end_of_word_suffix
        if suffix and token.endswith(suffix) and token != suffix:
            *letters, last = list(token.removesuffix(suffix))
            return [*letters, last + suffix]
        return list(token)


def _read(files: Files) -> tokenizers.Tokenizer:
    files.require_tokenizer()
    if files.has("tokenizer.json"):
        try:
            return tokenizers.Tokenizer.from_file(str(files.folder / "tokenizer.json"))
        except Exception as error:  # the library raises nothing more specific
            raise files.damaged("tokenizer.json", error) from error
    from llmscope.core.loading import convert_tokenizer

    return tokenizers.Tokenizer.from_str(convert_tokenizer(files))


def _wrapping(library: tokenizers.Tokenizer) -> tuple[list[int], list[int]]:
    """The tokens that the library puts before and after a text."""
    probe = library.encode("a")
    own = [at for at, sequence in enumerate(probe.sequence_ids) if sequence is not None]
    return (probe.ids[: own[0]], probe.ids[own[-1] + 1 :]) if own else (probe.ids, [])


def _named(texts: list[str]) -> str:
    names = [f"U+{ord(text):04X}" if len(text) == 1 else ascii(text[:20]) for text in texts[:3]]
    return ", ".join(names) + (f" and {len(texts) - 3} more" if len(texts) > 3 else "")
