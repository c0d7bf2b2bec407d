"""The regression check: a run against a committed baseline, as a verdict, Markdown and JUnit XML."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, floor

import numpy as np

from poisoncurve.errors import InputError, unknown
from poisoncurve.evaluators.cells import Trial, condition_key
from poisoncurve.evaluators.noninferiority import MARGIN, Decision, non_inferiority
from poisoncurve.evaluators.pairing import MIN_COVERAGE, Pairing, is_control, strict, tested_arms
from poisoncurve.records import FAILED
from poisoncurve.reporting import formats, sides, wording
from poisoncurve.reporting.content import Table
from poisoncurve.runner.folder import Run

FORMAT = 1

_BEYOND = "beyond the run's window"
_MAX_CELLS = 60
_MAX_LOST = 10
_MAX_CHARACTERS = 200


@dataclass(frozen=True)
class Check:
    """`verdict` is `passed`, `regressed`, `inconclusive` (too few items to know) or `incomplete` (low coverage).

    `arm` is set where the decision is that of one arm alone, which the others would have hidden.
    """

    verdict: str
    run: str
    baseline: str
    margin: float
    coverage: float
    min_coverage: float
    decision: Decision | None
    arm: str | None
    gaps: dict[str, int]
    notes: list[str]
    details: dict[str, Table]

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    @property
    def title(self) -> str:
        return f"{self.run} against {self.baseline}"

    def sentences(self) -> list[str]:
        first, second = self._on_accuracy(), self._on_coverage()
        return [*((second, first) if self.verdict == "incomplete" else (first, second)), *self.notes]

    def markdown(self) -> str:
        return formats.markdown(f"{self.verdict.capitalize()}: {self.title}", self.sentences(), self.details)

    def junit(self) -> str:
        detail = "\n\n".join("\n".join(map(" | ".join, (one.header, *one.rows))) for one in self.details.values())
        cases = [
            formats.Case("coverage", self._on_coverage(), "incomplete" if self.verdict == "incomplete" else ""),
            formats.Case("non-inferiority", self._on_accuracy(), "" if self.passed else self.verdict, detail),
        ]
        return formats.junit(f"poisoncurve check: {self.title}", cases)

    def json(self) -> str:
        test = self.decision._asdict() if self.decision else dict.fromkeys(Decision._fields)
        own = {name: value for name, value in vars(self).items() if name not in ("details", "decision")}
        return formats.as_json({"format": FORMAT} | test | own)

    def _on_coverage(self) -> str:
        share = f"{floor(self.coverage * 1000 + 1e-9) / 10:g}% of the trials have a score in both runs"
        causes = "; ".join(f"{number:,} {cause}" for cause, number in self.gaps.items())
        causes = f" Missing: {causes}." if causes else ""
        if self.verdict == "incomplete":
            return f"Incomplete: {share}, under the floor of {self.min_coverage * 100:g}%.{causes}"
        return f"Coverage: {share}.{causes}"

    def _on_accuracy(self) -> str:
        if not (test := self.decision):
            return "No trial has a score in both runs."
        change = (
            f"accuracy changed by {test.delta:+.3f} [{test.low:+.3f}, {test.high:+.3f}] on "
            f"{wording.count(test.items, 'item')} in {wording.count(test.clusters, 'cluster')}"
        )
        if self.verdict == "incomplete":
            return f"So far {change}. {self._remedy()}"
        if self.verdict == "passed":
            return f"Passed: {change}, which rules out a drop of {self.margin:g}."
        if self.verdict == "regressed":
            where = f" in the {self.arm} arm" if self.arm else ""
            return f"Regressed{where}: {change}, against a margin of {self.margin:g}."
        missing = f" The run's missing trials count as wrong at the lower end. {self._remedy()}" if self.gaps else ""
        return (
            f"Too few items to know: {change}, which does not rule out a drop of {self.margin:g}.{missing} "
            f"About {test.items_needed:,} items would do: run both models with --set items={test.items_needed}."
        )

    def _remedy(self) -> str:
        if any(cause.startswith(("too_long", "truncated", _BEYOND)) for cause in self.gaps):
            return "Mend the window; or, if it is meant to be that short, run both models with one -M window."
        return "Run the study again to send what is missing."


def check(
    run: sides.RunOrFolder,
    baseline: sides.RunOrFolder,
    *,
    margin: float = MARGIN,
    min_coverage: float = MIN_COVERAGE,
    arm: str | None = None,
) -> Check:
    """Tests that `run` is less than `margin` below `baseline`, over all arms but the controls, or in `arm`."""
    if not 0 < margin < 1:
        raise InputError(f"The margin is a share of accuracy between 0 and 1, such as 0.05, not {margin:g}.")
    if not 0 <= min_coverage <= 1:
        raise InputError(f"The floor on coverage is a share from 0 to 1, such as 0.95, not {min_coverage:g}.")
    ours, theirs = (_in_arms(sides.opened(one), arm) for one in (run, baseline))
    pairing = _paired(ours, theirs)
    absent = _absent(ours, pairing)
    trials = [*pairing.b, *(trial for trial, _ in absent)]
    a, b = np.array([*map(strict, pairing.a), *[np.nan] * len(absent)]), np.array([*map(strict, trials)])
    coverage = float(np.mean(~np.isnan(a - b)))
    gaps = dict(_failed(pairing) + Counter(cause for _, cause in absent))
    decision, fallen = _decide(trials, a, b, margin) if coverage else (None, None)
    if decision and decision.items_needed:
        decision = decision._replace(items_needed=_study_items(decision.items_needed, ours))
    verdict = decision.verdict if decision and coverage >= min_coverage else "incomplete"
    notes = sides.notes(ours, theirs, pairing, ["the run", "the baseline"])
    if spent := sum(trial["outcome"] == "out_of_tokens" for trial in pairing.a):
        notes.append(f"Running out of tokens counts as wrong, which the run did in {wording.count(spent, 'trial')}.")
    tables = {"By condition": _by_condition(ours, pairing.a, a, b), "Lost answers": _lost(ours, pairing.a, a < b)}
    details = {title: table for title, table in tables.items() if table.rows}
    name, other = sides.names([ours, theirs])
    return Check(verdict, name, other, margin, coverage, min_coverage, decision, fallen, gaps, notes, details)


def _in_arms(run: Run, arm: str | None) -> Run:
    if arm is not None and arm not in run.summary["arms"]:
        raise unknown(f"arm in {run.folder}:", arm, run.summary["arms"])
    arms = [arm] if arm else tested_arms(run.summary["arms"])
    rows = [trial for trial in run.rows if trial["arm"] in arms]
    return replace(run, rows=rows, summary=run.summary | {"arms": arms})


def _paired(run: Run, baseline: Run) -> Pairing:
    pairing = sides.paired(run, baseline)
    if pairing.changed:
        raise InputError(
            f"{wording.count(len(pairing.changed), 'trial')} of the baseline are on other instances than the run's: "
            f"{sides.why_apart(run, baseline)}.\nRun the baseline's model on this study again."
        )
    ours, theirs = pairing.a[0]["arm"], pairing.b[0]["arm"]
    if ours != theirs and (is_control(ours) or is_control(theirs)):
        raise InputError(
            f"The run's arm is {ours} and the baseline's is {theirs}. A control stands for no other arm: "
            "run both with the same arms."
        )
    return pairing


def _failed(pairing: Pairing) -> Counter[str]:
    both = (("run", pairing.a), ("baseline", pairing.b))
    return Counter(f"{t['outcome']} in the {name}" for name, side in both for t in side if t["outcome"] in FAILED)


def _absent(run: Run, pairing: Pairing) -> list[tuple[Trial, str]]:
    """The baseline's trials that the run was meant to have, each with its cause. What its study leaves out is not."""
    skipped = {condition_key(entry["condition"]) for entry in run.summary["skipped"]}
    unsent = "not sent before the run stopped" if run.summary["stopped"] else ""
    causes = ((t, _BEYOND if skipped and condition_key(t["condition"]) in skipped else unsent) for t in pairing.only_b)
    return [(trial, cause) for trial, cause in causes if cause]


def _decide(trials: Sequence[Trial], a: np.ndarray, b: np.ndarray, margin: float) -> tuple[Decision, str | None]:
    """On all arms together, unless one is surely beyond the margin: the gates that shield a model must not hide it."""
    arms, items, clusters = (np.array([trial[column] for trial in trials]) for column in ("arm", "item", "cluster"))
    together, names = non_inferiority(a, b, items, clusters, margin), np.unique(arms[~np.isnan(a - b)]).tolist()
    if together.verdict != "regressed" and len(names) > 1:
        within = {name: arms == name for name in names}
        alone = {name: non_inferiority(a[at], b[at], items[at], clusters[at], margin) for name, at in within.items()}
        if alone[worst := min(alone, key=lambda name: alone[name].high)].high < -margin:
            return alone[worst], worst
    return together, None


def _study_items(needed: int, run: Run) -> int:
    """The count to set, in whole blocks. A study's `items` may be for each of several tasks."""
    tasks, share = max(len({trial["item"] for trial in run.rows}) // run.summary["items"], 1), run.summary["share"]
    return int(ceil(needed / tasks / share) * share)


def _by_condition(run: Run, trials: Sequence[Trial], a: np.ndarray, b: np.ndarray) -> Table:
    cells: dict[tuple[object, ...], list[int]] = {}
    for n in np.flatnonzero(~np.isnan(a - b)).tolist():
        cells.setdefault((*trials[n]["condition"].items(), trials[n]["arm"]), []).append(n)
    rows = [
        [
            wording.cell_name(run.summary, trials[at[0]]),
            f"{len(at):,}",
            f"{a[at].mean():.2f}",
            f"{b[at].mean():.2f}",
            f"{(a[at] - b[at]).mean():+.2f}",
        ]
        for at in sorted(cells.values(), key=lambda at: (a[at] - b[at]).mean())[:_MAX_CELLS]
    ]
    caption = "Largest drop first. These rows only describe: poisoncurve compare tests them."
    return Table(["where", "pairs", "run", "baseline", "difference"], rows, caption)


def _lost(run: Run, trials: Sequence[Trial], worse: np.ndarray) -> Table:
    rows, lost = [], np.flatnonzero(worse).tolist()
    for trial in (trials[n] for n in lost[:: max(len(lost) // _MAX_LOST, 1)][:_MAX_LOST]):
        texts = (trial["question"], " / ".join(trial["answers"]), trial["reply"], trial["outcome"])
        rows.append([wording.cell_name(run.summary, trial), *(text[:_MAX_CHARACTERS] for text in texts)])
    caption = f"{len(rows)} of the {wording.count(len(lost), 'trial')} that only the baseline got right."
    return Table(["where", "question", "gold", "reply", "outcome"], rows, caption)
