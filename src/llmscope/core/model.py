"""One model, as an analysis sees it. Each part is loaded when it is first asked for."""

from collections.abc import Callable, Hashable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from llmscope.core.files import Files, context_length, locate
from llmscope.core.memory import total_memory
from llmscope.core.process import bulk_loading, warm_pages
from llmscope.core.store import TOKENIZER_BYTES, Store
from llmscope.core.tokenizer import Tokenizer
from llmscope.errors import Error
from llmscope.schema.requests import ModelRequest

if TYPE_CHECKING:
    from llmscope.core.body import Body
    from llmscope.core.chat import Template
    from llmscope.core.embeddings import Embeddings
    from llmscope.core.network import Network

T = TypeVar("T")


class Model:
    def __init__(self, name: str, request: ModelRequest, cwd: Path, store: Store) -> None:
        self.name = name
        self.source = locate(name, cwd)
        self._request = request
        self._store = store

    @property
    def files(self) -> Files:
        if isinstance(self.source, str):
            raise Error(
                f"{self.name} is only a tokenizer here: its weights and settings are not public. "
                "It works with `llmscope tokenize`; for this, use an open model such as gpt2."
            )
        return self.source

    @cached_property
    def tokenizer(self) -> Tokenizer:
        if isinstance(encoding := self.source, str):
            from llmscope.core.tiktoken_tokenizer import TiktokenTokenizer

            return self._store.get(encoding, None, encoding, TOKENIZER_BYTES, lambda: TiktokenTokenizer(encoding))
        from llmscope.core.hub_tokenizer import HubTokenizer

        return self.held("tokenizer", lambda: HubTokenizer(self.files), TOKENIZER_BYTES)

    def shares_vocabulary(self, other: "Model") -> bool:
        return self.tokenizer is other.tokenizer or self.tokenizer.vocabulary == other.tokenizer.vocabulary

    @cached_property
    def chat_template(self) -> "Template":
        from llmscope.core.chat import Template
        from llmscope.core.hub_tokenizer import HubTokenizer

        files, tokenizer = self.files, self.tokenizer
        assert isinstance(tokenizer, HubTokenizer)
        return self.held("template", lambda: Template(files, tokenizer))

    @property
    def context(self) -> int | None:
        return context_length(self.files.config)

    @cached_property
    def embeddings(self) -> "Embeddings":
        from llmscope.core.embeddings import open_embeddings

        return open_embeddings(self.files)

    @cached_property
    def network(self) -> "Network":
        """The causal language model itself. This and `body` are what import torch."""
        from llmscope.core.checkpoint import require_language_model

        require_language_model(self.files)
        return cast("Network", self._loaded(causal=True))

    @cached_property
    def body(self) -> "Body":
        """The blocks of a language model or of an encoder, for questions that need no head."""
        if self.files.config.get("is_encoder_decoder"):
            raise Error(f"{self.name} is an encoder with a decoder. Use a model that is only one of the two.")
        return self._loaded(causal=None)

    def _loaded(self, causal: bool | None) -> "Body":
        """With `causal` None, the model is loaded as what it is."""
        from llmscope.core.checkpoint import stored_bytes

        files, device, dtype = self.files, self._request.device, self._request.dtype
        release_pages = warm_pages(3 * stored_bytes(files) // 2)
        with bulk_loading():
            from llmscope.core import loading, placement

            causal = causal or not self.held("is encoder", lambda: loading.is_encoder(files))
            plan = self.held(("plan", device, dtype), lambda: placement.plan(files, device, dtype))
            load = loading.load_network if causal else loading.load_encoder
            size = int(plan.share * total_memory())  # a GPU's memory counts in proportion
            return self.held((causal, plan.device, plan.dtype), lambda: load(files, plan, release_pages), size)

    @property
    def stop_ids(self) -> set[int]:
        """The tokens that end a text: the only one of a checkpoint's generation settings that applies."""
        end = self.tokenizer.end_id
        return self.network.stop_ids or (set() if end is None else {end})

    def held(self, part: Hashable, load: Callable[[], T], size: int = 0) -> T:
        """Something made from this model's files, kept between calls while they stay the same. `size` is in bytes."""
        files = self.files
        return self._store.get((files.folder, part), files.stamp, files.repository or str(files.folder), size, load)
