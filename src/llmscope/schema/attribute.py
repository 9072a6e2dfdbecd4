from typing import Literal

from msgspec import Struct

from llmscope.schema.requests import TextRequest, require, require_range
from llmscope.schema.results import Result, Tokens

Method = Literal["direct", "ablate", "patch", "gradient"]
EACH_TOKENS = 256  # patching each position costs the square of their number


class Effect(Struct, array_like=True):
    component: str
    layer: int | None = None
    head: int | None = None
    position: int | None = None  # None: all of them at once
    effect: float = 0.0


class Attributed(Result, kw_only=True):
    prompt: Tokens
    explained: Tokens  # the target, then any token that it is set against
    value: float  # the logit or the difference
    effects: list[Effect]  # in the model's order
    source: Tokens | None = None
    baseline: Tokens | None = None
    other_value: float | None = None  # after the source prompt, or at the gradients' baseline

    def largest(self, count: int) -> list[Effect]:
        """By size, whatever the sign; 0 for all."""
        return sorted(self.effects, key=lambda each: -abs(each.effect))[: count or None]


class Attribute(TextRequest, kw_only=True):
    """What makes the logit of `target` (by default the likeliest token), or its lead over `versus`.

    `method` is "direct" (what each part adds; the rows sum to it), "ablate" (the change when each part
    is switched off), "patch" (when each is taken from the run on `source`; with `each`, the residual
    stream at each layer and position) or "gradient" (integrated gradients over the tokens, each from the
    token `baseline`, by default a space). `top` keeps the largest effects, ranked; without it all come in
    the model's order.
    """

    replies = (Attributed,)

    target: str | None = None
    versus: str | None = None
    method: Method = "direct"
    source: str | None = None
    each: bool = False
    baseline: str | None = None
    exact: bool = False
    top: int | None = None

    def check(self) -> None:
        super().check()
        require_range("--top", self.top, 0)
        texts = {"--target": self.target, "--versus": self.versus, "--source": self.source, "--baseline": self.baseline}
        for flag, text in texts.items():
            require(text != "", f"{flag} cannot be empty.")
        require(self.versus is None or self.versus != self.target, "--target and --versus are the same. Change one.")
        patching = self.method == "patch"
        require(self.source or not patching, "--method patch needs --source, the prompt to take each part from.")
        require(patching or not self.source, "--source goes with --method patch.")
        require(patching or not self.each, "--each goes with --method patch.")
        require(self.method == "gradient" or not self.baseline, "--baseline goes with --method gradient.")
