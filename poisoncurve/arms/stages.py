"""What the arms with several calls share: the arm in front of them, the quotes in a reply, and a record by stage."""

import json
import re
from collections.abc import Generator, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from poisoncurve import arms
from poisoncurve.arms.base import Answer, Arm, Setup
from poisoncurve.arms.excerpts import Pieces, body
from poisoncurve.arms.gate import GateOptions
from poisoncurve.errors import InputError
from poisoncurve.records import Haystack, Instance, Reply, Request, Template
from poisoncurve.settings import Count
from poisoncurve.sources.text import sentences
from poisoncurve.thinking import visible

MAX_QUOTES = 64

_MARKER = re.compile(r"^\W*(?:(?:\d{1,2}[.)]\s|(?:Document|Quote|Sentence) ?\d*\W*:)\W*)*", re.I)
_IN_MARKS = re.compile(r'"((?:[^"\\]|\\.)+)"(?!\s*:)|“([^”]+)”')
_STOPS = re.compile(r"""[.!?。！？"”')\]]{0,3}""")


class StageOptions(GateOptions):
    stage_tokens: Count = Field(384, ge=1, description="Room for the quotes of `+quote` and the state of `+verify`.")


def follows_an_arm(name: str, stage: str) -> bool:
    front, _, last = name.partition("+")
    return last == stage and any(kind.accepts(front) for kind in arms.kinds())


def front_arm(name: str, setup: Setup) -> Arm:
    """The arm before the plus sign, which chooses the passages."""
    front = arms.build_arm(name.partition("+")[0], setup.task, setup.max_tokens, setup.all_options, setup.model)
    if front.calls != 1:
        raise InputError(f"In {name}, the arm before the + must make one call.")
    return front


class Stages:
    """One trial's way through the calls. `shown` starts as what the front arm would have put to the model."""

    def __init__(self, setup: Setup, front: Arm, instance: Instance) -> None:
        dialogue = front.ask(instance)
        self.setup, self.shown = setup, next(dialogue).instance or instance
        try:
            dialogue.send(Reply(""))
        except StopIteration as end:
            self.recalled: bool | None = end.value.recalled
            self.details: dict[str, Any] = {"hit": self.recalled, **end.value.details, "stages": []}

    def call(self, stage: str, tail: str | None = None, notes: str = "") -> Generator[Request, Reply, Reply]:
        """Asks about the passages now shown: in the instance's own words, after any `notes`, or else with `tail`.

        The text before the passages stays as it is, so a provider's cache of the prefix serves every arm.
        """
        shown, template = self.shown, self.shown.template
        if tail is not None:
            user = template.user.partition("{context}")[0] + "{context}\n\nQuestion: {question}"
            shown = replace(shown, template=Template(template.system, user), facts={**shown.facts, "stage": stage})
        request = self.setup.request(shown)
        # Joined here and not in the template, where braces in a model's text would be read as fields.
        text = notes + request.tail + (tail or "")
        tokens = self.setup.task.tokenizer.prompt(request.head, request.haystack, text)
        room = request.max_tokens if tail is None else max(request.max_tokens, self.setup.options.stage_tokens)
        reply = yield replace(request, tail=text, tokens=tokens, max_tokens=room)
        spent = {"tokens": tokens, "output": reply.usage.output, "cost": reply.cost, "stop": reply.stop}
        self.details["stages"].append({"stage": stage, "recalled": self.recalled, **spent})
        return reply

    def answer(self, reply: Reply, **notes: Any) -> Answer:
        return Answer(reply, self.recalled, self.details | notes)

    def give_up(self, reply: Reply) -> Answer:
        """Ends the trial at a stage that is `unfinished`. What it wrote is no answer, whatever it names."""
        return self.answer(replace(reply, text="") if visible(reply.text) else reply)


def unfinished(reply: Reply) -> bool:
    """Whether a stage was refused, or was cut off even on its second try. That is then the trial's outcome."""
    return reply.stop in ("refusal", "length")


def lines_of(text: str) -> list[str]:
    return [line for line in text.splitlines() if any(map(str.isalnum, line)) and not line.lstrip().startswith("```")]


def locate(quotes: Iterable[str], haystack: Haystack) -> tuple[Pieces, Mapping[str, int]]:
    """The haystack's own text for each quote that is in it, and counts of the quotes `kept` and `dropped`.

    Case, spacing and punctuation may differ, but no word. Of a line that is not in the context as a whole, the parts
    in quotation marks or the sentences are tried.
    """
    context, counts = haystack.render(), {"kept": 0, "dropped": 0}
    marked = np.zeros(len(context), dtype=bool)
    for quote in list(dict.fromkeys(quotes))[:MAX_QUOTES]:
        bare = _MARKER.sub("", quote)
        after_lead_in = bare.partition(": ")[2]  # "The sentence is: ..."
        found = [_find(quote, context) or _find(bare, context) or _find_sentence(after_lead_in, context)]
        if not found[0] and (parts := _in_marks(quote) or sentences(bare)) != [bare]:
            found = [_find(part, context) for part in parts[:MAX_QUOTES]] or found
        for span in found:
            counts["kept" if span else "dropped"] += 1
            marked[span or slice(0)] = True
    pieces: dict[int, list[str]] = {}
    spans = haystack.spans
    for start, end in np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2).tolist():
        for at in range(np.searchsorted(spans[:, 1], start, side="right"), np.searchsorted(spans[:, 0], end)):
            opens = spans[at, 1] - len(body(haystack[at]))
            if text := context[max(start, opens) : min(end, spans[at, 1])].strip():
                pieces.setdefault(at, []).append(text)
    return pieces, counts


def _in_marks(line: str) -> list[str]:
    parts = []
    for straight, curly in _IN_MARKS.findall(line):
        try:
            parts.append(curly or json.loads(f'"{straight}"'))
        except ValueError:
            parts.append(straight)
    return parts


def _find_sentence(quote: str, context: str) -> slice | None:
    """A word or two after a colon would be found anywhere."""
    return _find(quote, context) if len(quote.split()) > 3 else None


def _find(quote: str, context: str) -> slice | None:
    if not (terms := re.findall(r"\w+", quote)):
        return None
    match = re.search(r"(?<![A-Za-z0-9])" + r"\W+".join(terms) + r"(?![A-Za-z0-9])", context, re.I)
    stops = _STOPS.match(context, match.end()) if match else None
    return slice(match.start(), stops.end()) if match and stops else None
