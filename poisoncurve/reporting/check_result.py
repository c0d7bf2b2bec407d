"""What a check found, as sentences, Markdown, JUnit XML and JSON."""

from dataclasses import dataclass
from math import floor
from typing import Any, NamedTuple

from poisoncurve.evaluators.noninferiority import Decision
from poisoncurve.records import Condition
from poisoncurve.reporting import formats, sides, wording
from poisoncurve.reporting.content import Table

FORMAT = 1
JUNIT_SUITE = "poisoncurve check"
LOST_ANSWERS = "Lost answers"

BEYOND_WINDOW = "beyond the run's window"
UNSENT = "not sent before the run stopped"
NOT_IN_STUDY = "not in the run's study"

_OWN_FIELDS = (
    *("verdict", "run", "baseline", "margin", "length_margin", "coverage", "min_coverage", "partial"),
    *("arm", "where", "gaps", "damaged", "notes", "caveats"),
)


class Place(NamedTuple):
    """A part of the run: one arm, at the levels in `condition`. `decision` is None if the run has no score there.

    A `guarded` place must rule out a drop of the length margin. The others can only be found to have regressed.
    """

    name: str
    arm: str
    condition: Condition
    guarded: bool
    decision: Decision | None

    @property
    def verdict(self) -> str:
        return self.decision.verdict if self.decision else "incomplete"


class Hole(NamedTuple):
    """A guarded place whose `coverage` is under the floor. `lacking` names the runs that miss scores there."""

    where: str
    coverage: float
    lacking: list[str]


@dataclass(frozen=True)
class Check:
    """`verdict` is `passed`, `regressed`, `inconclusive` (too few items to know) or `incomplete` (missing trials).

    `decision` is that on the mean, and `places` start with the worst. `where` names the place that regressed, or that
    could not be cleared, and `arm` is its arm if there are several. Nothing here is private, but for the table of lost
    answers in `details`, which is there only on request.
    """

    verdict: str
    run: str
    baseline: str
    margin: float
    length_margin: float
    coverage: float
    min_coverage: float
    partial: bool
    decision: Decision | None
    places: list[Place]
    arms: list[str]
    gaps: dict[str, int]
    holes: list[Hole]
    damaged: list[str]
    """Those of the two runs that could be read only in part."""
    unanswered: int
    """The paired trials, of either side, that count as wrong since the model gave no answer."""
    notes: list[str]
    caveats: dict[str, list[str]]
    details: dict[str, Table]

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    @property
    def title(self) -> str:
        return f"{self.run} against {'its baseline' if self.baseline == self.run else self.baseline}"

    @property
    def where(self) -> str | None:
        failing = self._failing()
        return failing[0].name if failing else None

    @property
    def arm(self) -> str | None:
        failing = self._failing()
        return failing[0].arm if failing and len(self.arms) > 1 else None

    def sentences(self) -> list[str]:
        lead = [self._on_accuracy(), self._on_coverage()]
        if self.verdict == "incomplete":
            lead.reverse()
        return [*lead, *self._remarks()]

    def markdown(self) -> str:
        return formats.markdown(f"{self.verdict.capitalize()}: {self.title}", self.sentences(), self.details)

    def junit(self) -> str:
        tables = ["\n".join(map(" | ".join, (table.header, *table.rows))) for table in self.details.values()]
        accuracy = " ".join([self._on_accuracy(), *self._remarks()])
        cases = [
            formats.Case("coverage", self._on_coverage(), "incomplete" if self.verdict == "incomplete" else ""),
            formats.Case("non-inferiority", accuracy, "" if self.passed else self.verdict, "\n\n".join(tables)),
        ]
        return formats.junit(f"{JUNIT_SUITE}: {self.title}", cases)

    def json(self) -> str:
        data = {"format": FORMAT, **_figures(self.decision), "quantity": self._quantity()}
        data |= {name: getattr(self, name) for name in _OWN_FIELDS}
        data["holes"] = [hole._asdict() for hole in self.holes]
        data["places"] = [
            {"where": place.name, "arm": place.arm, "condition": dict(place.condition), **_figures(place.decision)}
            | {"verdict": self._verdict_at(place)}
            for place in self.places
            if place.guarded or place.verdict == "regressed"
        ]
        if LOST_ANSWERS in self.details:
            table = self.details[LOST_ANSWERS]
            data["lost_answers"] = [dict(zip(table.header, row, strict=True)) for row in table.rows]
        return formats.as_json(data)

    def _verdict_at(self, place: Place) -> str:
        """A place does not pass on the strength of too few of its trials."""
        is_hole = any(hole.where == place.name for hole in self.holes)
        return "incomplete" if is_hole and place.verdict != "regressed" else place.verdict

    def _failing(self) -> list[Place]:
        """The places that regressed, or failing that the guarded ones that did not pass."""
        regressed = [place for place in self.places if place.verdict == "regressed"]
        if regressed or self.verdict == "regressed":
            return regressed
        return [place for place in self.places if place.guarded and self._verdict_at(place) != "passed"]

    def _remarks(self) -> list[str]:
        caveats = [f"The {side}: {caveat}" for side, found in self.caveats.items() for caveat in found]
        return [*self.notes, *caveats]

    def _on_coverage(self) -> str:
        share = f"{_percent(self.coverage)} of the trials have a score in both runs"
        causes = "; ".join(f"{number:,} {cause}" for cause, number in self.gaps.items())
        missing = f" Missing: {causes}." if causes else ""
        if self.verdict != "incomplete":
            return f"Coverage{' of the part checked' if self.partial else ''}: {share}.{missing}"
        if self.damaged:
            return (
                f"Incomplete: {' and '.join(self.damaged)} could be read only in part, from damaged files. "
                f"Of what was read, {share}.{missing} Restore the files, or run the study again."
            )
        under = f"under the floor of {self.min_coverage * 100:g}%"
        if self.coverage < self.min_coverage:
            share += f", {under}"
        if self.holes:
            places = [f"{hole.where} ({_percent(hole.coverage)})" for hole in self.holes]
            share += f". The share is {under} for {sides.listed(places)}"
        unscored = [place.name for place in self.places if place.guarded and not place.decision]
        if unscored:
            missing += f" The run has no score for {sides.listed(unscored)}."
        return f"Incomplete: {share}.{missing} {self._remedy()}"

    def _on_accuracy(self) -> str:
        mean = self.decision
        if not mean:
            return "No trial has a score in both runs."
        size = f"on {wording.count(mean.items, 'item')} in {wording.count(mean.clusters, 'cluster')}"
        overall = f"{self._quantity()} changed by {_change(mean)} {size}"
        if self.verdict == "passed":
            return f"Passed: {overall}, which rules out a drop of {self.margin:g}.{self._on_cleared_places()}"
        if self.verdict == "inconclusive":
            return self._on_too_few(mean, overall)
        losses = self._losses()
        if self.verdict == "incomplete":
            return f"So far {overall}." + (f" It fell {losses}." if losses else "")
        if mean.verdict == "regressed":
            detail = f" It fell {losses}." if losses else self._on_largest_loss()
            return f"Regressed: {overall}, against a margin of {self.margin:g}.{detail}"
        worst, *others = self._failing()
        assert worst.decision
        detail = f" It also fell {self._losses(skip=1)}." if others else ""
        loss = f"{self._quantity(pooled=False)} changed by {_change(worst.decision)}"
        return f"Regressed {self._at(worst)}: {loss}.{detail} Over the whole run, {overall}."

    def _on_cleared_places(self) -> str:
        cleared = [place for place in self.places if place.guarded]
        if not cleared:
            return ""
        kind = "at each length" if cleared[0].condition else "in each arm"
        return f" A drop of {self.length_margin:g} is ruled out {kind}.{self._on_largest_loss()}"

    def _on_largest_loss(self) -> str:
        """Names the guarded place that fell furthest, if its own interval lies below 0."""
        falls = [(place.decision, place) for place in self.places if place.guarded and place.decision]
        falls = [(decision, place) for decision, place in falls if decision.high < 0]
        if not falls:
            return ""
        decision, place = min(falls, key=lambda fall: fall[0].delta)
        return f" The largest loss is {_change(decision)}, {self._at(place)}."

    def _on_too_few(self, mean: Decision, overall: str) -> str:
        rules_out = "rules out" if mean.verdict == "passed" else "does not rule out"
        sentences = [f"Too few items to know: {overall}, which {rules_out} a drop of {self.margin:g}."]
        failing = self._failing()
        if failing and failing[0].decision:
            others = f", nor in {wording.count(len(failing) - 1, 'other place')}" if len(failing) > 1 else ""
            sentences.append(
                f"A drop of {self.length_margin:g} is not ruled out {self._at(failing[0])}, where the change is "
                f"{_change(failing[0].decision)}{others}."
            )
        if self.gaps:
            sentences.append(self._remedy())
        needed = mean.items_needed
        sentences.append(f"About {needed:,} items would do: run both models with --set items={needed}.")
        return " ".join(sentences)

    def _losses(self, skip: int = 0) -> str:
        regressed = [place for place in self.places if place.verdict == "regressed"][skip:]
        losses = [f"{self._at(place)}, by {_change(place.decision)}" for place in regressed if place.decision]
        return sides.listed(losses)

    def _at(self, place: Place) -> str:
        levels = wording.place(place.condition, place.condition)
        words = [f"at {levels}"] if levels else []
        if len(self.arms) > 1:
            words.append(f"in the {place.arm} arm")
        return " ".join(words)

    def _quantity(self, pooled: bool = True) -> str:
        """What changed. It is plain accuracy only where `compare` gives the same figure."""
        name = f"accuracy over {len(self.arms)} arms" if pooled and len(self.arms) > 1 else "accuracy"
        return f"{name}, with no answer counted as wrong," if self.unanswered else name

    def _remedy(self) -> str:
        if any(cause.startswith(("too_long", "truncated", BEYOND_WINDOW)) for cause in self.gaps):
            return "Mend the window; or, if it is meant to be that short, run both models with one -M window."
        if NOT_IN_STUDY in self.gaps:
            return "Run the baseline's whole study, or add --partial to check this part alone."
        lacking = dict.fromkeys(side for hole in self.holes for side in hole.lacking)
        if lacking:
            return f"Repeat {' and '.join(lacking)}, with the same --out as before, to send what is missing."
        return "Run the study again to send what is missing."


def _percent(share: float) -> str:
    """Rounded down, so that a share under the floor never reads as the floor."""
    return f"{floor(share * 1000 + 1e-9) / 10:g}%"


def _change(decision: Decision) -> str:
    """The interval that `compare` gives, and the wider one that decides where the run lacks trials."""
    paired = decision.paired
    text = wording.change(paired._asdict(), digits=3)
    if (decision.low, decision.high) != (paired.low, paired.high):
        widened = wording.interval(decision.low, decision.high, digits=3)
        text += f" ({widened} whatever the missing trials would have been)"
    return text


def _figures(decision: Decision | None) -> dict[str, Any]:
    if decision is None:
        return dict.fromkeys(Decision._fields)
    return decision._asdict() | {"paired": decision.paired._asdict()}
