"""How a training run went, in words that its picture and the notes beside its rows share."""

from collections.abc import Iterator

from llmscope.schema.train import Descent, Train, Trained

CHINCHILLA = 20  # tokens for each parameter
NOTICEABLE = 0.1  # nats


def speed(tokens: int, seconds: float) -> str:
    return f"{tokens / seconds if seconds else 0:,.0f} tokens a second"


def diet(result: Trained) -> tuple[str, str]:
    """Tokens per parameter, and the working."""
    begun, tokens = result.begun, result.reports[-1].tokens
    each = tokens / begun.parameters
    figure = f"{each:,.0f}" if each >= 10 else f"{each:.2g}"
    return (
        f"{figure} tokens per parameter, beside Chinchilla's {CHINCHILLA}",
        f"{tokens:,} tokens ({tokens / begun.corpus_tokens:,.1f} passes) ÷ {begun.parameters:,} parameters",
    )


def advice(result: Trained) -> Iterator[str]:
    """What to change, if the held-out loss ended well above its best."""
    measured = [(report.val_loss, report.step) for report in result.reports if report.val_loss is not None]
    if measured and measured[-1][0] > min(measured)[0] + NOTICEABLE:
        best, step = min(measured)
        remedy = (
            "It is memorising: give more text, or fewer --steps."
            if result.reports[-1].loss < best
            else "Try a lower --lr."
        )
        yield f"The held-out loss was lowest at step {step:,} ({best:.2f}). {remedy}"


def outcome(result: Trained, request: Train) -> Iterator[str]:
    step, steps = result.reports[-1].step, result.begun.steps
    stopped = [f"Stopped at step {step:,} of {steps:,}."] * (step < steps)
    if parts := stopped + [f"Saved in {request.save}"] * bool(request.save):
        yield " ".join(parts)


def weight_name(descent: Descent) -> str:
    return f"{descent.name}[{', '.join(map(str, descent.index))}]"


def descent_in_words(descent: Descent) -> str:
    return (
        f"step 1 moved {weight_name(descent)} from {descent.value:.7g} to {descent.new_value:.7g} (gradient "
        f"{descent.gradient:.7g}, learning rate {descent.lr:.7g}), and the batch's loss from "
        f"{descent.loss_before:.6f} to {descent.loss_after:.6f}."
    )
