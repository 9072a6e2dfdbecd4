"""OpenAI's tokenizers, through tiktoken."""

import hashlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import tiktoken
import tiktoken.load

from llmscope.core.merging import replay
from llmscope.core.tokenizer import SEGMENT, Tokenizer
from llmscope.errors import BadInput, Error, NotCached, first_line
from llmscope.schema.tokenize import WordTrace

CACHE_VARIABLE = "TIKTOKEN_CACHE_DIR"


class TiktokenTokenizer(Tokenizer):
    def __init__(self, name: str) -> None:
        def refuse(url: str) -> bytes:
            raise NotCached(name, "tokenizer")

        super().__init__()
        self._encoding = encoding = _open(name, refuse)
        self.size = encoding.n_vocab
        self.specials = {text: encoding.encode_single_token(text) for text in encoding.special_tokens_set}
        self.start_id, self.end_id = None, self.specials.get("<|endoftext|>")
        self.prefix, self.suffix = [], []

    def lookup(self, id: int) -> bytes | None:
        try:
            return self._encoding.decode_single_token_bytes(id)
        except KeyError:
            return None

    def _ids(self, texts: list[str], special: bool, continuing: bool) -> list[list[int]]:
        allowed = set(self.specials) if special else set()

        def encode(text: str) -> list[int]:
            # Not encode_ordinary: where this raises an error, that one panics.
            return self._encoding.encode(text, allowed_special=allowed, disallowed_special=())

        try:
            if len(texts) < 2 or sum(map(len, texts)) < SEGMENT:  # not worth starting threads
                return [encode(text) for text in texts]
            with ThreadPoolExecutor(os.cpu_count()) as threads:
                return list(threads.map(encode, texts))
        except ValueError as error:
            raise BadInput(
                "tiktoken cannot encode this text: it has a very long unbroken run of one kind of "
                "character, such as a million spaces. Shorten that run."
            ) from error

    def trace(self, text: str) -> list[WordTrace]:
        import regex

        # tiktoken has no list of merges: a pair's rank is the id of the token that it makes.
        ranks = self._encoding._mergeable_ranks

        def rank_of(left: bytes, right: bytes) -> int | None:
            return ranks[left + right] - 255 if left + right in ranks else None  # 256 bytes come first

        traces = []
        # A bare $ is the very end in tiktoken's engine; in Python's it also matches before a last line break.
        for match in regex.finditer(self._encoding._pat_str.replace("$", r"\Z"), text):
            word = match.group().encode()
            start = [bytes([byte]) for byte in word]
            merges, end = replay(start, rank_of, bytes)
            ids = [ranks[word]] if word in ranks else [ranks[piece] for piece in end]
            traces.append(WordTrace(start, merges, self.tokens(ids)))
        return traces


def cache_folder() -> str:
    """tiktoken's own default is a temporary folder, which does not last."""
    import platformdirs

    return os.environ.get(CACHE_VARIABLE) or os.path.join(platformdirs.user_cache_dir("llmscope"), "tiktoken")


def download_encoding(name: str, timeout: float | None) -> None:
    """Cache a vocabulary. With no timeout, downloads are off, and the error says how to supply it."""

    def get(url: str) -> bytes:
        import requests

        try:
            if timeout is None:
                raise requests.ConnectionError("downloads are off")
            response = requests.get(url, timeout=timeout)
            response.raise_for_status()
        except requests.RequestException as error:
            why = "the server did not answer in time" if "timed out" in str(error) else first_line(error)[:80]
            path = os.path.join(cache_folder(), hashlib.sha1(url.encode()).hexdigest())
            raise Error(
                f"could not download the {name} vocabulary ({why}). To work offline, save {url} as {path}"
            ) from error
        return response.content

    try:
        _open(name, get)
    except ValueError as error:
        raise Error(f"the {name} vocabulary arrived damaged. Try again.") from error


def _open(name: str, download: Callable[[str], bytes]) -> tiktoken.Encoding:
    """tiktoken offers no timeout and no offline mode, so its download function is replaced meanwhile."""
    own_download, own_folder = tiktoken.load.read_file, os.environ.get(CACHE_VARIABLE)
    tiktoken.load.read_file = download  # type: ignore[assignment]
    os.environ[CACHE_VARIABLE] = cache_folder()
    try:
        return tiktoken.get_encoding(name)
    finally:
        tiktoken.load.read_file = own_download
        del os.environ[CACHE_VARIABLE]
        if own_folder is not None:
            os.environ[CACHE_VARIABLE] = own_folder
