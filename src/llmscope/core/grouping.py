"""A prompt's tokens, gathered into words or into a chat's roles. Each token is in exactly one group."""

from llmscope.core.prompts import Prompt
from llmscope.core.tokenizer import Tokenizer
from llmscope.schema.attention import Group, Unit


def grouped(prompt: Prompt, tokenizer: Tokenizer, unit: Unit) -> list[Group]:
    if unit == "role":
        roles = prompt.roles or []
        return [Group(role, [at for at, own in enumerate(roles) if own == role]) for role in dict.fromkeys(roles)]
    tokens = [Group(label, [at]) for at, label in enumerate(tokenizer.tokens(prompt.ids).labels)]
    return tokens if unit == "token" else _words(prompt, tokens, set(tokenizer.specials.values()))


def _words(prompt: Prompt, tokens: list[Group], special_ids: set[int]) -> list[Group]:
    """A word is what lies between white space, with the space before it. A special token stands alone."""
    words: list[Group] = []
    text, roles = prompt.text, prompt.roles
    word_start = None  # in the text, of a word that may go on
    for position, token in enumerate(tokens):
        nth = position - prompt.lead
        if not 0 <= nth < len(prompt.starts) or (prompt.ids[position] in special_ids and _spelled(prompt, nth, token)):
            words.append(token)
            word_start = None
            continue
        start, end = prompt.starts[nth], prompt.ends[nth]
        if word_start is not None:
            so_far = text[word_start : prompt.ends[nth - 1]]
            spaced = any(map(str.isspace, text[prompt.ends[nth - 1] - 1 : start + 1])) and not so_far.isspace()
            if spaced or (roles and roles[position] != roles[position - 1]):
                word_start = None
        if word_start is None:
            words.append(Group("", []))
            word_start = start
        words[-1].positions.append(position)
        words[-1].label = text[word_start:end].strip() or text[word_start:end]
    return words


def _spelled(prompt: Prompt, nth: int, token: Group) -> bool:
    """[UNK] is special too, but stands for a part of a word."""
    return token.label.strip() in prompt.text[prompt.starts[nth] : prompt.ends[nth]]
