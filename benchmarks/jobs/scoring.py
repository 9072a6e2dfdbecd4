"""Many texts and long ones. llmscope is a whole warm command; the peers' loading is not counted."""

import corpus
from harness import GPT2, PYTHIA, compare, data_file, loaded, ours


def run():
    def versus(job, peer_name, peer_job, file, *arguments, model=GPT2, rounds=1):
        peer = loaded("scoring.py", peer_job, model, file)
        compare(job, peer_name, peer, ours(*arguments, "-m", model, stdin=file), rounds)

    sentences = data_file("sentences.txt", "\n".join(corpus.sentences(500)))
    versus("`loss`, 500 sentences", "minicons, batches of 32", "sentences", sentences, "loss")
    text = data_file("long.txt", corpus.prose()[:17_800])
    versus("`loss`, 4,100 tokens", "transformers' sliding window", "perplexity", text, "loss", "--whole", rounds=3)
    stimuli = data_file("stimuli.txt", "\n".join(corpus.sentences(200, seed=2)))
    for model, name in ((GPT2, "GPT-2"), (PYTHIA, "Pythia-70m")):
        for peer_name, job in (("minicons, batches of 32", "words"), ("wordsprobability", "wordsprobability")):
            versus(
                f"`loss --by word`, 200 sentences, {name}", peer_name, job, stimuli, "loss", "--by", "word", model=model
            )
    prompts = data_file("prompts.txt", "\n".join(corpus.prompts(500)))
    versus("`logits`, 500 prompts", "transformers loop", "prompts", prompts, "logits")

    stimuli = data_file("stimuli.txt", "\n".join(corpus.prompts(100)))
    batched = "transformers, batches of 32"
    versus("`generate`, 100 prompts of 16 tokens", batched, "continuations", stimuli, "generate", "--max-tokens", 16)

    # Greedy GPT-2 repeats itself, which reading ahead gains from. Sampled text hardly does.
    prompt = data_file("prompt.txt", "The capital of France is")
    for job, peer_job, flags in [
        ("128 tokens, greedy", "greedy", ("--max-tokens", 128)),
        ("128 tokens, sampled", "sampled", ("--max-tokens", 128, "--seed", 1)),
        ("32 samples of 40 tokens", "samples", ("--samples", 32)),
    ]:
        versus(
            f"`generate`, {job}", "transformers' `generate`", peer_job, prompt, "generate", "--whole", *flags, rounds=3
        )
