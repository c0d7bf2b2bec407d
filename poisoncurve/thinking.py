"""Tells a model's thinking from its reply."""

import re

_THINKING_END = re.compile(r"</think(?:ing)?>", re.I)
_THINKING_START = re.compile(r"<think(?:ing)?>", re.I)


def visible(text: str) -> str:
    """A reply without its thinking, closed or not."""
    return _THINKING_START.split(_THINKING_END.split(text)[-1])[0].strip()


def has_thinking(text: str) -> bool:
    """Whether a reply holds marked thinking."""
    return bool(_THINKING_START.search(text) or _THINKING_END.search(text))
