"""Takes a prompt's words out of a server's error message. They say nothing of the fault, and they are private."""

import re

PLACEHOLDER = "[prompt]"
_SHARED_LETTERS = 32
"""So many letters and digits in a row are not in both texts by chance."""
_SHORTEST_FRAGMENT = 8

_NOT_A_LETTER = re.compile(r"[\W_]+")
_LETTER = re.compile(r"[^\W_]")
_ESCAPED_SPACE = re.compile(r"\\+[nrt]")
_ESCAPED_LETTER = re.compile(r"\\+u([0-9a-fA-F]{4})")
_SHORTENED_INPUT = re.compile(r"input_value=.*?(?=, input_type=|$)", re.S)
"""How pydantic quotes a value, with its middle left out."""
_SENT_FIELD = re.compile(
    r"""\\*["'](?:temperature|max_\w*tokens|stream\w*|prompt_cache\w+|cache_control|\w*effort|thinking|role|system)"""
    r"""\\*["']\s*:\s*(?:[\d.]+|true|false|[{\[]|\\*["']\w*)""",
    re.I,
)
"""A parameter with its value, as in an echo of the request's whole body."""
_FRAGMENT_ENDS = re.compile(r"""(["`:\[\]{}]|(?<!\w)'|'(?!\w)|\.\.\.|…)""")


def letters(text: str) -> str:
    """The letters and digits of a text, in lower case: what is left of it however it is quoted or spaced."""
    return _NOT_A_LETTER.sub("", text.lower())


def without_echo(message: str, prompt: str) -> str:
    """Gives `message` with a placeholder for whatever it repeats of `prompt`."""
    known = letters(prompt)
    message = _ESCAPED_SPACE.sub(" ", message)
    message = _ESCAPED_LETTER.sub(lambda escape: chr(int(escape[1], 16)), message)
    message = _SHORTENED_INPUT.sub(PLACEHOLDER, message)
    message = _without_long_echo(message, known)
    message = _SENT_FIELD.sub("", message)
    # A short echo is set off by quotes or a colon. A message opens with the server's own words.
    opening, *fragments = _FRAGMENT_ENDS.split(message)
    return opening + "".join(PLACEHOLDER if _is_short_echo(fragment, known) else fragment for fragment in fragments)


def _is_short_echo(fragment: str, known: str) -> bool:
    """A single word is not taken for one: it may be the name of a parameter."""
    said = letters(fragment)
    return len(fragment.split()) > 1 and len(said) >= _SHORTEST_FRAGMENT and said in known


def _without_long_echo(message: str, known: str) -> str:
    """All from the first shared stretch to the last goes, since escapes may break up what lies between."""
    places = [letter.start() for letter in _LETTER.finditer(message)]
    said = "".join(message[place].lower()[0] for place in places)
    starts = range(len(said) - _SHARED_LETTERS + 1)

    def shared(start: int) -> bool:
        return said[start : start + _SHARED_LETTERS] in known

    first = next(filter(shared, starts), None)
    if first is None:
        return message
    last = next(filter(shared, reversed(starts))) + _SHARED_LETTERS - 1
    return message[: places[first]] + PLACEHOLDER + message[places[last] + 1 :]
