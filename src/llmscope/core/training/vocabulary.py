"""The trained model's tokenizer, learned or inherited, as the files that will be saved with it."""

import json
import tempfile
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from llmscope.core.files import OLD_TOKENIZER_FILES
from llmscope.core.model import Model
from llmscope.core.store import Store
from llmscope.core.training.corpus import characters, texts_of
from llmscope.errors import Error
from llmscope.schema.requests import Input, TextRequest
from llmscope.schema.train import BYTES_AND_END

Contents = dict[str, bytes]  # by file name

END = "<|endoftext|>"
USUAL_SIZE = 2_048
CHARACTERS_PER_MERGE = 200  # a small corpus gets fewer tokens, so that it has examples enough of each
STRETCH = 20_000  # characters handed to the learner at a time; it is slow on one endless word
TEMPLATE = "chat_template.jinja"
INHERITED = (
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    TEMPLATE,
    *OLD_TOKENIZER_FILES,
)


def learned(items: list[Input], size: int | None, window: int) -> Contents:
    """Byte-level BPE, as GPT-2's: any text can be spelled in it."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size or min(USUAL_SIZE, BYTES_AND_END + characters(items) // CHARACTERS_PER_MERGE),
        min_frequency=2,
        special_tokens=[END],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    texts = (part for item in items for text in texts_of(item) for part in text.split(END))
    tokenizer.train_from_iterator((t[at : at + STRETCH] for t in texts for at in range(0, len(t), STRETCH)), trainer)
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": END,
        "eos_token": END,
        "model_max_length": window,
    }
    return {"tokenizer.json": tokenizer.to_str().encode(), "tokenizer_config.json": json.dumps(settings).encode()}


def inherited(source: Model) -> Contents:
    """With config.json, which can be the only file that names the start and end tokens."""
    files, _ = source.files, source.tokenizer  # a missing or damaged file is reported where it really is
    return {name: (files.folder / name).read_bytes() for name in (*INHERITED, "config.json") if files.has(name)}


def lacks_template(contents: Contents) -> bool:
    return TEMPLATE not in contents and not json.loads(contents.get("tokenizer_config.json", "{}")).get("chat_template")


def plain_template(model: Model) -> Contents:
    """Turns under headings like `User:`. It needs no new token: the assistant ends its turn with the end of text."""
    tokenizer = model.tokenizer
    if tokenizer.end_id is None:
        raise Error(f"{model.name} has no chat template, and no end token to make one with. Use another model.")
    start, end = (json.dumps("".join(tokenizer.tokens(ids).labels)) for ids in (tokenizer.prefix, [tokenizer.end_id]))
    source = (
        "{{ " + start + " }}{% for message in messages %}"
        '{{ message.role | capitalize }}{{ ":\\n" + message.content }}'
        "{{ " + end + ' if message.role == "assistant" else "\\n" }}'
        '{% endfor %}{{ "Assistant:\\n" if add_generation_prompt }}'
    )
    return {TEMPLATE: source.encode()}


def opened(contents: Contents, name: str, request: TextRequest) -> Model:
    """The tokenizer and any template, read just as they will be from the saved folder. It has no weights."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            write(contents, Path(folder))
        except OSError as error:
            where = tempfile.gettempdir()
            raise Error(f"{where} could not be written to: {error.strerror}. Name another in $TMPDIR.") from error
        model = Model(folder, request, Path(folder), Store())
        model.name = model.files.name = name
        _ = model.tokenizer, request.chat and not lacks_template(contents) and model.chat_template
    return model


def write(contents: Contents, folder: Path) -> None:
    for name, data in contents.items():
        (folder / name).write_bytes(data)
