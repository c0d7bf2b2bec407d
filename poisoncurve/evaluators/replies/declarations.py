"""Finds the answer that a reply declares: after "Answer:", in a box, in a tag, or in JSON."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from poisoncurve.evaluators.replies.vocabulary import REVISES
from poisoncurve.sources.latex import last_box

Form = Literal["enclosed", "label", "sentence"]

_OBJECTS_TRIED = 64
_LEAD_CHARACTERS = 80

# In "the answer is rounded", the reply remarks on an answer that it has already given.
_REMARK = r"\s+(?:correct|incorrect|right|consistent|reasonable|based|rounded|helpful)\b"
_LABEL = re.compile(
    rf"""\banswer\b[ *_`"']*(?:(?P<sentence>is\b(?!{_REMARK})[ *_]*:?)|[:：=—→]|[-–] |(?=\n))[\s*_]*""", re.I
)
_WORDS_BEFORE_A_LABEL = {
    *("so", "thus", "therefore", "hence", "and", "then", "the", "my", "our"),
    *("final", "short", "best", "correct", "corrected", "revised"),
}
_CLAUSE_SO_FAR = re.compile(r"[^.!?\n,;:()\[\]{}—–]*\Z")
_LIST_ITEM = r"[ \t]*(?:[-*•]|\d{1,3}[.)])[ \t]+\S.*"
_LINE_OR_LIST = re.compile(rf"(?:\$\$\s*|\\\[\s*|```\w*\s*)?(.*(?::\s*\n.*)?(?:\n{_LIST_ITEM})*)")
_TAG = re.compile(r"<((?:final[_ -]?)?answer)>([^<]*(?:<(?!/?\1>)[^<]*)*)</\1>", re.I)
# A box or a tag declares nothing after "not", or as the last of several.
_DISOWNING_LEAD = re.compile(
    r"(?:\b(?:not|nor|or|never|than|instead of)|n['’]t|\\neq?|[}>]\$?,?(?: and)?)[\s$*(\\]*\Z", re.I
)
_BETWEEN_OBJECTS = re.compile(r"[\s,]*(?:or\s*)?")


class Declaration(NamedTuple):
    """The declared `answer`, and the `rest` of the reply after it.

    `form` is `enclosed` for a box, a tag or JSON, `label` for "Answer:", and `sentence` for "The answer is".
    """

    answer: str
    rest: str
    form: Form


def declaration(text: str) -> Declaration | None:
    """The answer that `text` declares, or None. Of several, the last counts."""
    found = [*_in_json(text), *_in_boxes(text), *_in_tags(text)]
    after_the_last = max((end for end, _ in found), default=0)
    found += _after_labels(text, after_the_last)
    if not found:
        return None
    found.sort(key=lambda one: one[0])
    last = found[-1][1]
    # "If you meant her brother, the answer is ..." does not replace an answer that was set apart before it.
    set_apart = [one for _, one in found if one.form != "sentence"]
    return set_apart[-1] if set_apart and not REVISES.search(set_apart[-1].rest) else last


def json_objects(text: str) -> list[tuple[int, int, dict[str, Any]]]:
    """The JSON objects in `text`, each after its start and its end. Numbers keep their spelling."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)
    found = []
    start = text.find("{")
    for _ in range(_OBJECTS_TRIED):
        if start < 0:
            break
        try:
            fields, end = decoder.raw_decode(text, start)
            found.append((start, end, fields))
        except (ValueError, RecursionError):
            end = start + 1
        start = text.find("{", end)
    return found


def json_object(text: str) -> dict[str, Any] | None:
    """The last JSON object in `text`, whatever stands around it."""
    found = json_objects(text)
    return found[-1][2] if found else None


def _in_json(text: str) -> Iterator[tuple[int, Declaration]]:
    """Objects that stand in a row offer all their answers. After prose, an object replaces the earlier ones."""
    answers: list[str] = []
    last_end = 0
    for start, end, fields in json_objects(text):
        by_name = {re.sub(r"[\W_]", "", name).lower(): value for name, value in fields.items()}
        names = [name for name in ("finalanswer", "answer") if name in by_name]
        if not names:
            continue
        if not _BETWEEN_OBJECTS.fullmatch(text, last_end, start):
            answers = []
        answers.append(_as_text(by_name[names[0]]))
        last_end = end
    if answers:
        yield last_end, Declaration(" or ".join(answers), text[last_end:], "enclosed")


def _as_text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(one, str) for one in value):
        return ", ".join(value)
    if value is None:
        return "unknown"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _in_boxes(text: str) -> Iterator[tuple[int, Declaration]]:
    box = last_box(text)
    if box:
        yield from _enclosed(text, *box)


def _in_tags(text: str) -> Iterator[tuple[int, Declaration]]:
    for tag in list(_TAG.finditer(text))[-1:]:
        yield from _enclosed(text, tag.start(), tag.end(), tag[2].strip())


def _enclosed(text: str, start: int, end: int, content: str) -> Iterator[tuple[int, Declaration]]:
    lead = text[max(start - _LEAD_CHARACTERS, 0) : start]
    if not _DISOWNING_LEAD.search(lead):
        yield end, Declaration(content, text[end:], "enclosed")


def _after_labels(text: str, start: int) -> Iterator[tuple[int, Declaration]]:
    """The last declaration by a sentence, and the last by a label."""
    wanted = {"sentence", "label"}
    for label in reversed(list(_LABEL.finditer(text, start))):
        form: Form = "sentence" if label["sentence"] else "label"
        line = _LINE_OR_LIST.match(text, label.end()) if form in wanted else None
        if line and line[1].strip("$\\[` ") and _opens_a_clause(label):
            yield label.end(), Declaration(line[1].strip(" *_\r"), text[line.end() :], form)
            if form == "label":
                return
            wanted.remove(form)


def _opens_a_clause(label: re.Match[str]) -> bool:
    """Only a few words may come before a label. "Wrong answer:" and "I doubt the answer is" declare nothing."""
    lead = _CLAUSE_SO_FAR.search(label.string, max(label.start() - _LEAD_CHARACTERS, 0), label.start())
    words = re.findall(r"[a-z]+", lead[0].lower() if lead else "")
    is_final = words[-1:] == ["final"] and not label["sentence"] and "not" not in words
    return is_final or set(words) <= _WORDS_BEFORE_A_LABEL
