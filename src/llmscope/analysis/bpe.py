"""Byte-pair encoding: split words into characters, count adjacent pairs, merge the most frequent, repeat."""

import heapq
import json
import re
from collections.abc import Iterator

from llmscope.analysis.job import Job
from llmscope.core.pairs import Pairs
from llmscope.core.saving import require_free, saved_whole
from llmscope.schema.bpe import MOST_CHARACTERS, Bpe, Learned, Pair, Step, Tally, Vocabulary, Word
from llmscope.schema.requests import require
from llmscope.schema.results import Event, Progress

SHOWN_WORDS = 60  # a corpus is small if it has no more different words than this,
SMALL_CHARACTERS = 600  # and they have no more characters than this
WHITE_SPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))  # where `str.split` cuts


def run(job: Job, request: Bpe) -> Iterator[Event]:
    if request.save:
        require_free(request.save)
    first = job.inputs[0]
    words = (first if isinstance(first, Tally) else Tally.of(job.inputs)).words
    require(words, "there are no words to learn from. Give a text, or a file with -i.")
    counts = list(words.values())
    small = len(words) <= SHOWN_WORDS and sum(map(len, words)) <= SMALL_CHARACTERS
    shown = range(len(words)) if small else heapq.nlargest(SHOWN_WORDS, range(len(words)), key=counts.__getitem__)

    pairs = Pairs(words)
    characters, spelled = pairs.tokens, 0
    steps: list[Step] = []
    while len(steps) < request.merges and (merged := pairs.merge_best()):
        pair, runner_up = merged
        spelled += len(pair.left) + len(pair.right)
        require(
            spelled <= MOST_CHARACTERS,
            f"the tokens grow past {MOST_CHARACTERS:,} characters in all. Use --merges {len(steps)} or fewer.",
        )
        steps.append(Step(pair, runner_up, [list(pairs.cut(word)) for word in shown] if small else []))
        if len(steps) % 100 == 0:
            yield Progress(len(steps) / request.merges)
    if len(steps) < request.merges:
        job.note("done", f"every word is one token after {len(steps):,} of the {request.merges:,} merges.")

    if request.save:
        _save(request.save, pairs.alphabet, [step.pair for step in steps])
        job.note("saved", f"saved the tokenizer in {request.save}. Give that folder to tokenize with -m.")
    vocabulary = Vocabulary(
        steps=steps,
        shown=[Word(list(pairs.cut(word)), counts[word]) for word in shown],
        words=sum(counts),
        different_words=len(words),
        alphabet=len(pairs.alphabet),
        characters=characters,
        tokens=pairs.tokens,
    )
    for item in job.inputs:
        yield Learned(input=item.number, vocabulary=vocabulary if item is first else None)


def _save(folder: str, alphabet: list[str], merges: list[Pair]) -> None:
    """No text is lost: white space is kept as tokens, and a character that is new is spelled in bytes."""
    from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers

    learned = [pair.left + pair.right for pair in merges]
    for step, token in enumerate(learned, 1):
        require(
            not re.fullmatch(r"<0x[+0-9A-Fa-f]{2}>", token),
            f"merge {step} makes {token}, which a saved tokenizer would read as one byte. "
            f"Use --merges {step - 1}, or take that word out of the corpus.",
        )
    tokens = [*(f"<0x{byte:02X}>" for byte in range(256)), *"\t\n\r ", *alphabet, *learned]
    vocabulary = {token: id for id, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocabulary, [(pair.left, pair.right) for pair in merges], byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(f"[{WHITE_SPACE}]"), "isolated")
    tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Fuse()])
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": False}
    with saved_whole(folder) as draft:
        (draft / "tokenizer.json").write_text(tokenizer.to_str(pretty=True), encoding="utf-8")
        (draft / "tokenizer_config.json").write_text(json.dumps(settings, indent=2), encoding="utf-8")
