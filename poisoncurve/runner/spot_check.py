"""Before a served model's stored replies are reused, finds out whether the same model still answers.

A few stored prompts are asked again. If nothing has changed, a prompt's stored reply and its fresh ones are
exchangeable, however noisy the endpoint is. docs/cost.md has the design and its error rates.
"""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from poisoncurve.errors import InputError, RunError
from poisoncurve.evaluators.exchangeability import p_value
from poisoncurve.evaluators.outcomes import judge
from poisoncurve.records import Reply, Request
from poisoncurve.runner.origins import ModelChanged, Origin
from poisoncurve.runner.schedule import Scheduler
from poisoncurve.runner.spot_sample import SpotSample, Stored
from poisoncurve.thinking import visible

EARLY_ROUNDS = 2
MOST_ROUNDS = 5
"""Fresh replies to each prompt, at the two looks."""
_EARLY_LEVEL = 0.0015
_FINAL_LEVEL = 0.005
"""Their sum bounds the chance of refusing an unchanged model. Stopping early without a refusal only lowers it."""
_FUTILE_ABOVE = 0.2
_DOUBTFUL_BELOW = 0.02
_UNCHECKED_SINCE = "added without a check"
"""A note with the times at which a command began to add replies that no spot check ties to the earlier ones."""

Ask = Callable[[Sequence[Request]], Iterable[tuple[Request, Reply]]]
Verdict = Literal["same", "within noise", "doubtful", "changed"]


class Finding(NamedTuple):
    """`differing` counts the prompts whose stored reply is further from the others than every fresh one is."""

    verdict: Verdict
    prompts: int
    differing: int


class _Reading(NamedTuple):
    """What is compared of a reply. `answer` is None where there is nothing to judge."""

    whole_text: str
    visible_text: str
    cut: bool
    answer: tuple[str, str | None] | None


def _read(request: Request, reply: Reply) -> _Reading:
    cut = reply.stop == "length"
    text = reply.text.rstrip("\N{REPLACEMENT CHARACTER}") if cut else reply.text  # a cut may split a character
    answer = None
    if request.instance and not cut:
        verdict = judge(reply, request.instance)
        answer = verdict.outcome, verdict.chosen
    return _Reading(text.strip(), visible(text), cut, answer)


def _distance(one: _Reading, other: _Reading) -> int:
    """A point if the texts differ, and one if the answers do, which tells even where the wording always varies."""
    same_text = one.visible_text == other.visible_text or _begins(one, other) or _begins(other, one)
    same_answer = one.answer is None or other.answer is None or one.answer == other.answer
    return [same_text, same_answer].count(False)


def _begins(start: _Reading, whole: _Reading) -> bool:
    """Whether `start` may be `whole`, cut off."""
    if not start.cut:
        return False
    return whole.visible_text.startswith(start.visible_text) or whole.whole_text.startswith(start.whole_text)


class _Prompt:
    """A prompt's stored reply, and then its fresh ones."""

    def __init__(self, stored: Stored) -> None:
        self.request = stored.request
        self.readings = [_read(*stored)]
        self.times_asked = 0

    def distances(self) -> list[int]:
        return [sum(_distance(one, other) for other in self.readings) for one in self.readings]

    def stored_is_odd(self) -> bool:
        stored, *fresh = self.distances()
        return len(fresh) > 1 and stored > max(fresh)

    def fresh_agree(self) -> bool:
        fresh = self.readings[1:]
        return not any(_distance(one, other) for one in fresh for other in fresh)


def compare(stored: Sequence[Stored], first: int, ask: Ask) -> Finding:
    """Asks the `first` of the stored prompts again, and more only while a change is plausible.

    Raises RunError if most calls fail.
    """
    prompts = [_Prompt(one) for one in stored]
    _ask_up_to(1, prompts[:first], ask)
    different = [prompt for prompt in prompts[:first] if any(prompt.distances())]
    if not different:
        return Finding("same", first, 0)
    _ask_up_to(EARLY_ROUNDS, different, ask)
    if not any(prompt.stored_is_odd() for prompt in different):
        return Finding("within noise", first, 0)

    def found(verdict: Verdict) -> Finding:
        return Finding(verdict, len(prompts), sum(prompt.stored_is_odd() for prompt in prompts))

    _ask_up_to(EARLY_ROUNDS, prompts, ask)
    p = p_value(prompt.distances() for prompt in prompts)
    if p <= _EARLY_LEVEL:
        return found("changed")
    if p > _FUTILE_ABOVE and not _only_the_stored_differ(prompts):
        return found("within noise")
    _ask_up_to(MOST_ROUNDS, prompts, ask)
    p = p_value(prompt.distances() for prompt in prompts)
    if p <= _FINAL_LEVEL:
        return found("changed")
    return found("doubtful" if p <= _DOUBTFUL_BELOW or _only_the_stored_differ(prompts) else "within noise")


def _only_the_stored_differ(prompts: Sequence[_Prompt]) -> bool:
    return all(prompt.fresh_agree() for prompt in prompts) and any(prompt.stored_is_odd() for prompt in prompts)


def _ask_up_to(times: int, prompts: Sequence[_Prompt], ask: Ask) -> None:
    """In rounds, so that no prompt is out twice at once."""
    for round_number in range(times):
        due = {prompt.request: prompt for prompt in prompts if prompt.times_asked == round_number}
        failures = []
        for request, reply in ask(list(due)):
            due[request].times_asked += 1
            if reply.failed:
                failures.append(reply)
            else:
                due[request].readings.append(_read(request, reply))
        if len(failures) > len(due) / 2:
            raise RunError(f"The spot check of the stored replies failed ({failures[0].stop}). {failures[0].detail}")


class SpotCheck:
    """One command's check, and what follows from it for the calls and the results."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._finding: Finding | None = None
        self._failure: InputError | RunError | None = None
        self._calls = 0

    def run(self, sample: SpotSample) -> None:
        """Raises ModelChanged. If the check cannot be made, the cause is kept for `before_first_call`."""
        if not sample.prompts():
            return
        try:
            self._finding = compare(sample.prompts(), len(sample.first_round()), self._scheduler.ask_now)
        except ModelChanged:
            raise
        except (InputError, RunError) as error:
            self._failure = error
        self._calls = self._scheduler.ledger.calls
        if self._finding and self._finding.verdict == "changed":
            raise ModelChanged(
                f"The model behind {self._scheduler.model.name} has changed. Asked {self._finding.prompts} stored "
                "prompts again, it differs from the stored replies far more than from itself."
            )

    def before_first_call(self) -> None:
        """Lets no reply be added after a check that could not be made, and notes it if nothing vouches for them."""
        if self._failure:
            raise self._failure
        store = self._scheduler.store
        vouched = self._finding is not None and self._finding.verdict != "doubtful"
        if self._scheduler.model.served and len(store) and not vouched:
            store.set_note(_UNCHECKED_SINCE, [*(store.note(_UNCHECKED_SINCE) or ()), time.time()])

    def summary(self) -> dict[str, Any] | None:
        if self._finding:
            return {"verdict": self._finding.verdict, "prompts": self._finding.prompts, "calls": self._calls}
        return {"verdict": "not made", "prompts": 0, "calls": self._calls} if self._failure else None

    def caveats(self, origins: Collection[Origin]) -> list[str]:
        """What to say of a run that rests on replies with these origins."""
        reused = sum(origin.reused for origin in origins)
        if not (self._scheduler.model.served and reused):
            return []
        if self._finding is None:
            cause = "could not be made" if self._scheduler.model.spot_check else "was turned off"
            return [
                f"The replies reused from earlier commands ({reused:,}) were not checked against the model that is "
                f"served now: the spot check {cause}."
            ]
        if self._finding.verdict == "doubtful":
            return [
                f"The model may have changed since the reused replies were stored. On {self._finding.prompts} prompts "
                "that were asked again, it differed from them more than from itself, though too little to be sure."
            ]
        earliest = min(origin.received or 0 for origin in origins)
        latest = max(origin.received or 0 for origin in origins)
        if any(earliest < since <= latest for since in self._scheduler.store.note(_UNCHECKED_SINCE) or ()):
            return ["Some replies were added to the others with no spot check to show that the model was the same."]
        return []
