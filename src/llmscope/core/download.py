"""Fetching what `files` found missing. This runs in the caller's process, never in the worker."""

import difflib
import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from llmscope.core import files, sentences
from llmscope.errors import Error, NotCached, first_line

TIMEOUT = 15  # seconds of silence from a server
SETTINGS = (
    files.TOKENIZER_SETTINGS,
    "special_tokens_map.json",
    "added_tokens.json",
    "chat_template.jinja",
    "generation_config.json",
    "config.json",
)


def fetch(name: str, need: str, cwd: Path, offline: bool, announce: Callable[[str], None]) -> tuple[str | None, str]:
    """Make sure that a model is here. Returns its commit, if it has one, and its folder."""
    try:
        return _present(name, need, cwd)
    except NotCached:
        for announcement in download(name, need, offline):
            announce(announcement)
    return _present(name, need, cwd)


def _present(name: str, need: str, cwd: Path) -> tuple[str | None, str]:
    source = files.locate(name, cwd)
    if isinstance(source, str):
        from llmscope.core.tiktoken_tokenizer import TiktokenTokenizer, cache_folder

        TiktokenTokenizer(source)
        return None, cache_folder()
    source.require_tokenizer()
    if need != "tokenizer":
        source.shards(need)
    if need == "weights":
        sentences.require_files(source)
    return source.commit, str(source.folder)


def download(name: str, need: str, offline: bool) -> Iterator[str]:
    """Put a model's `tokenizer`, `embedding` or `weights` in the cache. It yields what it is about to do."""
    encoding = None if name in files.ALIASES or "/" in name else files.tiktoken_encoding(name)
    if encoding:
        from llmscope.core.tiktoken_tokenizer import download_encoding

        if not offline:
            yield f"downloading the {encoding} vocabulary."
        download_encoding(encoding, None if offline else TIMEOUT)
    else:
        with explained_errors(name):
            yield from _download_from_hub(name, need, offline)


def _download_from_hub(name: str, need: str, offline: bool) -> Iterator[str]:
    import huggingface_hub as hub
    from huggingface_hub.utils.tqdm import disable_progress_bars

    if offline or hub.is_offline_mode():
        raise Error(
            f"the {need} of {name} is not in the cache, and downloads are off.{suggestion(name)} "
            f"Run `llmscope fetch {name}` while online, or give -m a folder."
        )
    repository, revision = files.split_name(name)
    listing = hub.model_info(repository, revision=revision, timeout=TIMEOUT).siblings or []
    available = {file.rfilename for file in listing}

    def get(file: str) -> Path:
        return Path(hub.hf_hub_download(repository, file, revision=revision))

    if not (sys.stderr and sys.stderr.isatty()):
        disable_progress_bars()
    # The file whose presence says "cached" comes last, so an interrupted download is taken up again.
    vocabulary = ("tokenizer.json",) if "tokenizer.json" in available else files.OLD_TOKENIZER_FILES
    if available.isdisjoint(vocabulary):
        raise Error(f"{name} has no tokenizer files, so it cannot be used. Check the name.")
    yield f"downloading the {need} of {repository} from the Hugging Face Hub."
    modules = json.loads(get(sentences.MODULES).read_bytes()) if sentences.MODULES in available else []
    wanted = (*sentences.files_of(modules, available, need == "weights"), *SETTINGS, *vocabulary)
    snapshot = [get(file) for file in wanted if file in available][-1].parent
    if files.TOKENIZER_SETTINGS not in available:
        mark = files.absence_mark(snapshot, files.TOKENIZER_SETTINGS)
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
    if need == "tokenizer":
        return
    checkpoint = next((file for file in files.CHECKPOINTS if file in available), None)
    if checkpoint is None:
        raise Error(f"{name} has no safetensors or PyTorch weights. Use the repository it was made from.")
    index = json.loads(get(checkpoint).read_bytes()) if "index" in checkpoint else {}
    for shard in files.shards_of(checkpoint, index, need):
        get(shard)


@contextmanager
def explained_errors(name: str) -> Iterator[None]:
    """Turn the Hub's errors into ours, and keep its retries quiet."""
    from huggingface_hub import errors

    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    except errors.GatedRepoError as error:
        page = f"https://huggingface.co/{files.split_name(name)[0]}"
        raise Error(f"{name} is gated. Accept its terms at {page}, then run `hf auth login`.") from error
    except errors.RevisionNotFoundError as error:
        raise Error(f"{name}: there is no such revision. Check what follows the @.") from error
    except (errors.HfHubHTTPError, errors.HFValidationError) as error:
        if isinstance(error, errors.HfHubHTTPError) and error.response.status_code not in (401, 403, 404):
            raise _unreachable(name, error) from error
        advice = suggestion(name) or " Check the name; a private model needs `hf auth login`."
        raise Error(f"{name} is not a folder here or a model on the Hugging Face Hub.{advice}") from error
    except Error:
        raise
    except Exception as error:
        raise _unreachable(name, error) from error
    finally:
        logger.setLevel(level)


def _unreachable(name: str, error: Exception) -> Error:
    return Error(
        f"could not download {name} ({first_line(error)}).{suggestion(name)} "
        f"To work offline, run `llmscope fetch {name}` beforehand, or give -m a folder."
    )


def suggestion(name: str) -> str:
    """A suggestion among the aliases, tiktoken's models and what is cached."""
    from tiktoken.model import MODEL_TO_ENCODING

    cached = [path.name[8:].replace("--", "/") for path in files.hub_cache().glob("models--*")]
    known = {*files.ALIASES, *files.ALIASES.values(), *MODEL_TO_ENCODING, *cached}
    close = [] if name.partition("@")[0] in known else difflib.get_close_matches(name, known, 1, 0.75)
    return f" Did you mean {close[0]}?" if close else ""
