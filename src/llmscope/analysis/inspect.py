"""What is this model made of? It may ask the Hub for headers, so it runs in the caller's process."""

from collections.abc import Generator, Iterator
from contextlib import suppress

from llmscope.analysis.job import Job
from llmscope.core import headers
from llmscope.core.blueprint import blueprint
from llmscope.core.census import NOT_LEARNED
from llmscope.core.checkpoint import stored_dtype
from llmscope.core.files import Files
from llmscope.core.headers import Headers
from llmscope.core.process import bulk_loading
from llmscope.errors import Error, NotCached
from llmscope.schema.inspect import BYTES_PER_NUMBER, Inspect
from llmscope.schema.results import Event, ModelInfo, Note


def run(job: Job, request: Inspect) -> Iterator[Event]:
    files = _with_config(job, request.models[job.which], request.offline)
    config, counted_from = files.config, "headers"
    tensors = yield from _stored(files, request.offline)
    if not tensors:
        if stored_dtype(files) not in BYTES_PER_NUMBER:
            raise Error(f"the dtype in the config of {files.name} must be one of {', '.join(BYTES_PER_NUMBER)}.")
        with bulk_loading():
            from llmscope.core.skeleton import imagine

            (config, tensors), counted_from = imagine(files), "config"
    for item in job.inputs:
        try:
            found = blueprint(item.number, config, tensors, counted_from)
        except (TypeError, ValueError, LookupError) as error:  # a setting of the wrong type
            raise files.damaged("config.json", error) from error
        if found.vocab_size is None:
            raise Error(f"no embedding matrix was found in {files.name}. Is it a text model?")
        source = files.repository or str(files.folder)
        yield ModelInfo(
            name=files.name, source=source, commit=files.commit, vocab_size=found.vocab_size, dtype=found.dtype
        )
        yield found


def _with_config(job: Job, name: str, offline: bool) -> Files:
    with suppress(NotCached):
        files = job.open(name).files
        if files.has("config.json"):
            return files
        if not files.repository:
            raise Error(f"the folder {name} has no config.json, so there is no model to describe.")
    headers.download_config(name, offline)
    return job.open(name).files


def _stored(files: Files, offline: bool) -> Generator[Note, None, Headers | None]:
    """The checkpoint's headers, if they can be had and their shapes are the model's."""
    tensors = headers.on_disk(files)
    if tensors is None and files.repository and not headers.is_offline(offline):
        yield Note(f"headers {files.name}", f"reading the headers of {files.repository} from the Hugging Face Hub.")
        try:
            tensors = headers.on_hub(files)
        except Error:
            yield Note(
                f"config {files.name}", f"the Hub did not give them, so {files.name} is counted from its config."
            )
    dtypes = {header.dtype for name, header in (tensors or {}).items() if not NOT_LEARNED.search(name)}
    if files.config.get("quantization_config") or not dtypes <= BYTES_PER_NUMBER.keys():
        yield Note(f"quantised {files.name}", f"{files.name} is quantised. These are its figures before that.")
        return None
    return tensors if dtypes else None
