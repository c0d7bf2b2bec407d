"""Tells a model's thinking from its reply.

A reply is read from mark to mark. Most families mark thinking with a tag whose name says so, such as `<think>`,
`<seed:think>` or `<|END_THINKING|>`, and one rule covers those. `_FAMILY_MARKS` lists the rest.
"""

import re
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

_Kind = Literal["open", "close", "reply", "control"]
"""A mark opens a thought, closes one, starts the reply proper, or is a control token that is only left out."""

_FAMILY_MARKS: list[tuple[_Kind, str]] = [
    # gpt-oss. Every channel but the final one is thinking.
    ("reply", r"<\|channel\|>\s*final(?:[^<\n]{0,40}(?:<\|constrain\|>[^<\n]{0,40})?<\|message\|>)?"),
    ("open", r"<\|channel\|>(?:\w{1,20}<\|message\|>)?"),
    # gpt-oss from a server that drops special tokens, which glues the channel's name to the words around it.
    ("reply", r"assistantfinal|\Afinal(?=[A-Z\d{\\]|\*\*\w|<answer>|<\|message\|>)"),
    ("open", r"assistant(?:analysis|commentary)|\Acommentary to=\w"),
    ("open", r"""\A(?:analysis|commentary)(?=[^\W\d_a-z]|[a-z\d]+ |["“]\w|\*\*\w|<\|)"""),
    # Muse, with its special tokens or without.
    ("open", r"(?:\A|assistant )to=self(?:<\|message\|>)?|to=self<\|message\|>"),
    ("reply", r"(?:\A|assistant )to=user|to=user<\|message\|>|<\|start\|>assistant<\|message\|>"),
    # Gemma 4
    ("open", r"<\|channel>(?:thought)?"),
    ("close", r"<channel\|>"),
    # Kimi K3, with its special tokens or without.
    ("open", r"<\|open\|> ?think ?<\|sep\|>"),
    ("close", r"<\|close\|> ?think ?<\|sep\|>"),
    ("reply", r"<\|open\|> ?response ?<\|sep\|>|thinkresponse"),
    ("control", r"<\|(?:open|close)\|>[^<\n]{0,40}(?:<\|sep\|>|\Z)|responsemessage\Z"),
    # Mistral, Apertus and Pangu
    ("open", r"\[THINK\]|<\|inner_prefix\|>|\[unused16\]"),
    ("close", r"\[/THINK\]|<\|inner_suffix\|>|\[unused17\]"),
    # Solar
    ("reply", r"<\|begin\|>assistant|<\|content\|>"),
    # Apriel, Cohere, OpenThinker and Inkling
    ("reply", r"\[BEGIN FINAL RESPONSE\]|<\|(?:START_RESPONSE|START_TEXT|begin_of_solution|content_text)\|>"),
    # s1
    ("open", r"<\|im_start\|>think\b"),
    ("reply", r"<\|im_start\|>answer\b"),
    # The start of a turn, the wrappers of ERNIE, Granite and Apriel, and ends of turns that have no bars.
    ("control", r"<\|(?:start|im_start)\|>(?:assistant(?! to=))?"),
    ("control", r"</?response>|\[END FINAL RESPONSE\]|</s>\Z|<(?:eos|seed:eos|end_of_turn)>|\[e~\["),
]

_TAG = r"""[<◁](?P<name>[/|｜]{0,2}[A-Za-z][\w:|｜▁/-]{0,60})(?: \w{1,20}=[^<>\n]{1,80})?[>▷]"""
_SQUARE_TAG = r"\[/?(?i:think|thinking|thoughts?|reasoning)\]"
_MARK = re.compile(
    "|".join(f"(?P<row{row}>{pattern})" for row, (_, pattern) in enumerate(_FAMILY_MARKS))
    + f"|(?P<tag>{_TAG})|(?P<square>{_SQUARE_TAG})"
)
# Every mark holds one of these. Most replies hold none, and are spared the full search.
_HINT = re.compile(r"[<\[◁]|assistant|analysis|commentary|final|to=|response")

_THINKING_WORDS = {"think", "thinking", "thought", "thoughts", "reason", "reasoning", "scratchpad", "analysis"}
_OPENING_WORDS = {"begin", "start"}
_CLOSING_WORDS = {"end", "stop"}
_SETTING_WORDS = {"no", "mode", "effort", "budget"}  # as in <no_think> and <reasoning_effort>
_TALK_OF_A_TAG = re.compile(r"`(?!\w|`)| (?:tags?|elements?)\b")

# Granite and Apriel announce their thinking in words that any model might write before a plain answer.
_GRANITE_START = r"\W{0,4}Here(?: is|['’]s) my thought process:"
_GRANITE_THOUGHT = re.compile(_GRANITE_START + r".*Here(?: is|['’]s) my response:(?:\*\*(?=\s))?", re.DOTALL)
_APRIEL_START = "Here are my reasoning steps:"
_START_WITH_NO_END = re.compile(
    rf"{_GRANITE_START}|{_APRIEL_START}|Thinking Process:|(?:thought|think)\r?\n|analysis\s+[A-Z]"
)

# Some marks are spelt with several tokens. A vocabulary that has the first token here needs the others too.
_TOKEN_GROUPS = [
    ("<|message|>", "<|channel|>", "<|constrain|>", "<|start|>", "<|end|>", "<|eom|>"),
    ("<|open|>", "<|close|>", "<|sep|>"),
    ("<|content|>", "<|begin|>", "<|end|>"),
    ("<|content_text|>", "<|message_model|>", "<|end_message|>"),
    (":plamo|>", "<|plamo:begin_", "<|plamo:end_"),
]


class _Mark(NamedTuple):
    kind: _Kind
    start: int
    end: int
    name: str = ""
    """What a tag has in common with the tag that closes it."""


class _Reading(NamedTuple):
    pieces: list[str]
    """The stretches of a reply that are neither thinking nor marks."""
    thought: bool


_PADDING = re.compile("<pad>|<unk>")


def visible(text: str) -> str:
    """Takes a reply, and gives it without thinking, control tokens or a wrapper around the response.

    A thought may be closed, cut off, or opened by the chat template. Text before or between thoughts stays. So does
    thinking whose end cannot be known, as Gemma 4's when a server drops its special tokens: see `has_thinking`.
    """
    text = text.strip()
    if not _HINT.search(text):
        return text
    kept: list[str] = []
    for piece in _read(text).pieces:
        if kept and kept[-1][-1].isalnum() and piece[0].isalnum():
            kept.append(" ")  # two values with a mark between them are not one value
        kept.append(piece)
    return "".join(kept).strip()


def is_blank(text: str) -> bool:
    """Takes a reply, and says whether it has nothing but thinking, padding tokens and characters that do not print."""
    return not any(mark.isprintable() and not mark.isspace() for mark in _PADDING.sub("", visible(text)))


def has_thinking(text: str) -> bool:
    """Takes a reply, and says whether it holds thinking.

    If this is true of `visible(text)` too, the thinking has no marked end, and is still in the visible text.
    """
    text = text.strip()
    if _START_WITH_NO_END.match(text):
        return True
    return bool(_HINT.search(text)) and _read(text).thought


def open_thought(generation_prompt: str) -> str:
    """Takes what a chat template writes after the last message, and gives the mark of the thought that it leaves open.

    The result is empty if there is none. Put before a reply, it lets `visible` see that the reply starts in a thought.
    """
    if generation_prompt.rstrip().endswith(_APRIEL_START):
        return "<think>"  # the words themselves would not be taken for a mark
    marks = [mark for mark in _marks(generation_prompt) if mark.kind != "control"]
    if not marks or marks[-1].kind != "open":
        return ""
    return generation_prompt[marks[-1].start : marks[-1].end]


def mark_tokens(tokens: Collection[str]) -> set[str]:
    """Takes a tokenizer's added tokens, and gives those that a decoded reply must keep for `visible` to read it."""
    needed = {token for token in tokens if any(mark.kind != "control" for mark in _marks(token))}
    for group in _TOKEN_GROUPS:
        if group[0] in tokens:
            needed.update(token for token in group if token in tokens)
    return needed


def _read(text: str) -> _Reading:
    """Sorts a stripped reply into thinking and the rest, in one pass."""
    granite = _GRANITE_THOUGHT.match(text)
    if granite:
        text = text[granite.end() :]
    thought = bool(granite)
    pieces: list[str] = []
    position = 0
    outer: _Mark | None = None  # the mark that opened the current thought
    inner: set[str] = set()  # the names of tags opened inside it
    wrote = False  # whether there is text since the last thought
    for mark in _marks(text):
        piece = text[position : mark.start]
        position = mark.end
        if outer is None and piece:
            pieces.append(piece)
            wrote = wrote or not piece.isspace()
        if mark.kind == "control":
            continue
        if outer is not None:
            is_nested = mark.name not in ("", outer.name)
            if mark.kind == "open":
                inner.add(mark.name)
            elif not (is_nested and mark.name in inner):
                outer = None
        elif mark.kind == "open":
            outer = mark
            inner = set()
            thought = True
        elif mark.kind == "close" or wrote:
            # Nothing here opened this thought, so the template did, and all so far was thinking. The exception is a
            # spare mark at the very end of a reply whose thought was closed already.
            if not (thought and mark.end == len(text)):
                pieces.clear()
            thought = True
        wrote = False
    if outer is None and position < len(text):
        pieces.append(text[position:])
    return _Reading(pieces, thought)


def _marks(text: str) -> Iterator[_Mark]:
    """The marks in a text, in order."""
    closed_squares = {tag.lower() for tag in re.findall(_SQUARE_TAG, text) if "/" in tag}
    for match in _MARK.finditer(text):
        if match.lastgroup == "tag":
            mark = _tag_mark(match)
        elif match.lastgroup == "square":
            mark = _square_mark(match, closed_squares)
        else:
            row = int(str(match.lastgroup).removeprefix("row"))
            mark = _Mark(_FAMILY_MARKS[row][0], *match.span())
        if mark:
            yield mark


def _tag_mark(match: re.Match[str]) -> _Mark | None:
    """The mark that a tag in angle brackets is. None for a tag that is part of the reply, such as `<answer>`."""
    spelling = match["name"].lower()
    words = set(re.findall("[a-z]+", spelling))
    if not words & _THINKING_WORDS or words & _SETTING_WORDS or spelling.endswith("/") or "//" in spelling:
        has_bars = spelling[0] in "|｜" or spelling[-1] in "|｜"
        return _Mark("control", *match.span()) if has_bars else None
    name = " ".join(sorted(words - _OPENING_WORDS - _CLOSING_WORDS))
    if "/" in spelling or words & _CLOSING_WORDS:
        return _Mark("close", *match.span(), name)
    if match.start() > 0 and _TALK_OF_A_TAG.match(match.string, match.end()):
        return None
    return _Mark("open", *match.span(), name)


def _square_mark(match: re.Match[str], closed: set[str]) -> _Mark | None:
    """The mark that a tag in square brackets is. One that is never closed is a heading, such as `[Reasoning]`."""
    name = match[0].strip("[/]").lower()
    if f"[/{name}]" not in closed:
        return None
    return _Mark("close" if "/" in match[0] else "open", *match.span(), name)
