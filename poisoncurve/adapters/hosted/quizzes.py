"""Prompts that show which parts of a long prompt reach the model.

A quiz hides something at a place in a prompt as long as a given request's, and asks for it. A place is a share of the
text, from 0 at its start to 1 at its end.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from poisoncurve.adapters.hosted.echo import letters
from poisoncurve.records import EMPTY, Haystack, Request, digest

START, MIDDLE, END = 0.0, 0.5, 1.0
WITH_THE_QUESTION_FIRST = -1.0
"""The start, in a prompt that also opens with its question: all that is left if a server cuts off the end."""
_SHORT_TOKENS = 350
_SPARED_CHARACTERS = 1000
_MARKER = "\n\nIMPORTANT: one check number is {}.\n\n"
_MARKER_QUESTION = "The text has lines that begin with IMPORTANT and give a check number. List every check number."
_MARKER_REPLY_TOKENS = 64
_GUESSABLE = ("yes", "true", "false", "none", "unknown")

Ask = Callable[[Request], str]
"""Gives the text of the model's reply."""


class Quiz:
    def __init__(self, request: Request, ask: Ask) -> None:
        self.request = request
        self.ask = ask

    def found(self, places: Sequence[float], variation: int = 0, short: bool = False) -> set[float]:
        """The places at which the model finds what is hidden.

        Each `variation` is another prompt. A `short` prompt shows whether the model can do the quiz at all.
        """
        raise NotImplementedError

    def _share(self, short: bool) -> float:
        return min(_SHORT_TOKENS / self.request.tokens, 1.0) if short else 1.0


class MarkerQuiz(Quiz):
    """Hides a number at every place in one prompt. It works on any text, for a model that follows an instruction."""

    def found(self, places: Sequence[float], variation: int = 0, short: bool = False) -> set[float]:
        request, share = self.request, self._share(short)
        numbers = {place: str(100_000 + int(digest(place, variation), 16) % 900_000) for place in places}
        added = 2 * len(_MARKER_QUESTION) + sum(len(_MARKER.format(number)) for number in numbers.values())
        size = max(int(len(request.prompt) * share) - added, 0)
        source = request.haystack.render() or request.prompt
        text = (source * (size // len(source) + 1))[:size]
        for place in sorted(places, reverse=True):
            at = int(max(place, START) * size)
            text = text[:at] + _MARKER.format(numbers[place]) + text[at:]
        # The question stands at both ends, as either may be cut off.
        probe = replace(
            request,
            head=_MARKER_QUESTION + text,
            haystack=EMPTY,
            tail=_MARKER_QUESTION,
            max_tokens=max(request.max_tokens, _MARKER_REPLY_TOKENS),
            tokens=int(request.tokens * share),
            instance=None,
        )
        reply = letters(self.ask(probe))
        return {place for place, number in numbers.items() if number in reply}


class EvidenceQuiz(Quiz):
    """Asks the request's own question with its evidence moved, once for each place. See `can_move_evidence`."""

    def found(self, places: Sequence[float], variation: int = 0, short: bool = False) -> set[float]:
        probes = {place: moved(self.request, place, variation, self._share(short)) for place in places}
        return {place for place, probe in probes.items() if has_answer(self.request, self.ask(probe))}


def places_to_try(request: Request) -> list[float]:
    """Both ends and the middle, and a place just inside each end: a server may spare an end and cut next to it."""
    inside = min(_SPARED_CHARACTERS / len(request.prompt), 0.25)
    return [START, END, MIDDLE, END - inside, START + inside]


def has_answer(request: Request, text: str) -> bool:
    """Whether `text` holds the request's right answer. It shows what the model saw, and scores nothing."""
    instance = request.instance
    if instance is None or not instance.answers:
        return False
    said = letters(text)
    given = [letters(answer) in said for answer in instance.answers]
    return all(given) if instance.facts.get("every") else any(given)


def can_move_evidence(request: Request) -> bool:
    """Whether the evidence is known and small, and the answer can come from nowhere else."""
    instance = request.instance
    if instance is None or not instance.gold or not instance.answers:
        return False
    if len(request.haystack) <= 2 * len(instance.gold):
        return False
    wording = letters(request.head + request.tail)
    answers = map(letters, instance.answers)
    return all(len(answer) > 2 and answer not in _GUESSABLE and answer not in wording for answer in answers)


def evidence_place(request: Request) -> float:
    """Where the request's evidence begins, or the middle if that is not known."""
    if request.instance is None or not request.instance.gold:
        return MIDDLE
    spans = request.haystack.spans
    return float(spans[min(request.instance.gold), 0] / spans[-1, 1])


def moved(request: Request, place: float, variation: int = 0, share: float = 1.0) -> Request:
    """The request with its evidence at `place`, and with `share` of its other passages, decoys first."""
    instance, haystack = request.instance, request.haystack
    assert instance is not None and instance.gold
    gold = np.unique(instance.gold)
    others = np.delete(np.arange(len(haystack)), gold)
    if share < 1:
        is_decoy = np.isin(others, [decoy.position for decoy in instance.decoys])
        others = others[np.argsort(~is_decoy, kind="stable")][: max(int(len(others) * share), 2)]
    others = np.roll(others, variation)
    lengths = np.diff(haystack.spans, axis=1).ravel()[others]
    at = int(np.searchsorted(np.cumsum(lengths), place * lengths.sum(), side="right"))
    order = haystack.order[np.concatenate([others[:at], gold, others[at:]])]
    head = f"{request.tail.strip()}\n\n{request.head}" if place == WITH_THE_QUESTION_FIRST else request.head
    rearranged = Haystack(haystack.pools, order, haystack.layout)
    return replace(request, head=head, haystack=rearranged, tokens=int(request.tokens * share), instance=None)
