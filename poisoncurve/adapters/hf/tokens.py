"""Which passage each token of a prompt belongs to, and which token of a reply starts the answer."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from poisoncurve.adapters.hf.chat import Chat
from poisoncurve.errors import InputError
from poisoncurve.records import Indices, Request
from poisoncurve.sources.text import is_unspaced
from poisoncurve.thinking import visible


class Prompt(NamedTuple):
    """`passages` has each token's position in the haystack, or -1 for a token outside every passage."""

    ids: list[int]
    passages: Indices


def tokenize(chat: Chat, request: Request) -> Prompt:
    """The ids that the model is sent. A token belongs to the passage that holds its last character."""
    messages = request.messages
    ids, offsets = chat.encode_with_offsets(messages)
    if not len(request.haystack):
        return Prompt(ids, np.full(len(ids), -1))
    # A template may strip the message, so the space around it is left out of the search.
    prompt = messages[-1]["content"]
    if (found := chat.render(messages).rfind(prompt.strip())) < 0:
        raise InputError("This model's chat template rewrites the prompt, so tokens cannot be traced to passages.")
    spans = request.haystack.spans + found + len(request.head) - (len(prompt) - len(prompt.lstrip()))
    starts, ends = np.array(offsets).T
    # The last passage that begins before the token ends: a token such as ".\n" then stays with its sentence.
    passages = np.searchsorted(spans[:, 0], ends) - 1
    return Prompt(ids, np.where((passages >= 0) & (starts < spans[passages, 1]) & (ends > starts), passages, -1))


def value_step(chat: Chat, output: Sequence[int], values: Iterable[str]) -> int | None:
    """The index in `output` of the token that starts the first of `values` to be stated, or None if none is.

    After a prompt of n tokens, the query that emits this token is at n - 1 + the index. A thought is passed over.
    """
    wanted = sorted({value for value in values if value.strip()}, key=len, reverse=True)
    text = chat.tokenizer.decode(output)
    # Where a script puts no spaces between words, a value may stand next to a letter.
    flags = re.IGNORECASE | (re.ASCII if is_unspaced(text) else 0)
    pattern = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, wanted))})(?!\w)", flags)
    after_thinking = max(text.rfind(visible(chat.text(output))), 0)
    match = pattern.search(text, after_thinking) if wanted else None
    if not match:
        return None
    return bisect_right(range(len(output)), match.start(), key=lambda n: len(chat.tokenizer.decode(output[: n + 1])))
