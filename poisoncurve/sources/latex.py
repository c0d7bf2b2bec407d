"""Brackets in mathematical text."""

import re

_BOX = re.compile(r"\\(?:boxed|fbox)\s*(?:(\{)|([^\s$]+))")


def closing(text: str, start: int) -> int | None:
    """The index of the bracket that closes the `{` or `(` at `start`, if one does."""
    opener = text[start]
    depth = 0
    for match in re.compile(r"\\[\\{}]|[{}]" if opener == "{" else r"[()]").finditer(text, start):
        if len(match[0]) == 1 and not (depth := depth + (1 if match[0] == opener else -1)):
            return match.start()
    return None


def last_box(text: str) -> tuple[int, int, str] | None:
    """The start and the end of the last \\boxed, and what it holds. None if there is none, or if it is never closed."""
    boxes = list(_BOX.finditer(text))
    if not boxes:
        return None
    box = boxes[-1]
    if not box[1]:
        return box.start(), box.end(), box[2]
    end = closing(text, box.start(1))
    return None if end is None else (box.start(), end + 1, text[box.end() : end].strip())


def last_boxed(text: str) -> str | None:
    """What the last \\boxed holds, if `last_box` finds one."""
    box = last_box(text)
    return box[2] if box else None
