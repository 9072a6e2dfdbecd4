"""Look inside language models. The functions here return the rows that the commands of the same name print."""

from typing import TYPE_CHECKING

from llmscope.version import __version__ as __version__

__all__ = [
    "Error",
    "Table",
    "attention",
    "attribute",
    "bpe",
    "embed",
    "generate",
    "inspect",
    "lens",
    "logits",
    "loss",
    "scan",
    "similarity",
    "tokenize",
    "train",
]


if TYPE_CHECKING:
    from llmscope.api import (
        Table,
        attention,
        attribute,
        bpe,
        embed,
        generate,
        inspect,
        lens,
        logits,
        loss,
        scan,
        similarity,
        tokenize,
        train,
    )
    from llmscope.errors import Error
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'llmscope' has no attribute {name!r}")
        from llmscope import api

        return getattr(api, name)

    def __dir__():
        return __all__
