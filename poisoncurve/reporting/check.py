"""The regression check: a run against a committed baseline."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import ceil

import numpy as np

from poisoncurve.errors import InputError, unknown
from poisoncurve.evaluators.cells import Trial, condition_key
from poisoncurve.evaluators.guards import LENGTH_MARGINS, Finding, Part, parts_of, rule, under_floor
from poisoncurve.evaluators.noninferiority import MARGIN
from poisoncurve.evaluators.pairing import MIN_COVERAGE, PairedScores, Pairing, is_control, strict, tested_arms
from poisoncurve.records import FAILED
from poisoncurve.reporting import privacy, sides, wording
from poisoncurve.reporting.caveats import caveats
from poisoncurve.reporting.check_result import BEYOND_WINDOW, LOST_ANSWERS, NOT_IN_STUDY, UNSENT, Check, Hole, Place
from poisoncurve.reporting.content import Table
from poisoncurve.reporting.freshness import refuse_same_replies, same_trials
from poisoncurve.reporting.redaction import redacted
from poisoncurve.runner.folder import Run
from poisoncurve.runner.rescore import rescored

_SIDES = ("the run", "the baseline")
_MAX_CELLS = 60
_MAX_LOST = 10
_MAX_CHARACTERS = 200


def check(
    run: sides.RunOrFolder,
    baseline: sides.RunOrFolder,
    *,
    margin: float = MARGIN,
    length_margin: float | None = None,
    min_coverage: float = MIN_COVERAGE,
    arm: str | None = None,
    partial: bool = False,
    show_text: bool = False,
) -> Check:
    """Tests that `run` is less than `margin` below `baseline` on average, and less than `length_margin` at each length.

    Both are runs or their folders. `length_margin` is three margins unless it is given. Every arm but the controls
    counts, or only `arm`. A run that lacks some of the baseline's trials is incomplete, unless `partial` asks to check
    what it has. The result is safe to publish, unless `show_text` adds some lost questions and replies.
    """
    _check_shares(margin, length_margin, min_coverage)
    if length_margin is None:
        length_margin = min(round(LENGTH_MARGINS * margin, 12), 1.0)
    stored = [sides.opened(run), sides.opened(baseline)]
    for one in stored:
        if arm is not None and arm not in one.summary["arms"]:
            raise unknown(f"arm in {one.folder}:", arm, one.summary["arms"])
    refuse_same_replies(*stored)
    private = rescored(stored)
    public = [_public(one) for one in private]
    ours, theirs = (_in_arms(one, arm) for one in public)
    pairing = _paired(ours, theirs)
    absent = [] if partial else _absent(ours, pairing)
    trials = [*pairing.b, *(trial for trial, _ in absent)]
    scores = PairedScores.of([*map(strict, pairing.a), *[None] * len(absent)], [*map(strict, trials)], trials)
    coverage = float(scores.scored.mean())
    arms = list(dict.fromkeys(trial["arm"] for trial in trials))
    parts = parts_of(trials)
    holes = [_hole(part, scores, arms) for part in under_floor(scores, parts, min_coverage)]
    damaged = [side for side, one in zip(_SIDES, stored, strict=True) if one.partial]

    verdict = "incomplete"
    decision = None
    places = []
    if coverage:
        ruling = rule(scores, parts, margin, length_margin)
        needed = ruling.items_needed and _study_items(ruling.items_needed, ours)
        decision = ruling.mean._replace(items_needed=needed)
        places = [_place(finding, arms) for finding in ruling.findings]
        has_every_length = all(place.decision for place in places if place.guarded)
        if coverage >= min_coverage and has_every_length and not (absent or holes or damaged):
            verdict = ruling.verdict

    notes = sides.notes(ours, theirs, pairing, _SIDES, privacy.public_keys)
    if same_trials(*private):
        notes.append("The replies are identical: the model repeats itself exactly, or one run is the other's copy.")
    details = {"By condition": _by_condition(ours, pairing.a, scores)}
    if show_text:
        reason = privacy.withheld(ours) or privacy.withheld(theirs)
        if reason:
            notes.append(f"The lost answers are not shown. {reason}")
        else:
            originals = dict(zip(map(id, public[0].rows), private[0].rows, strict=True))
            details[LOST_ANSWERS] = _lost(ours, [originals[id(trial)] for trial in pairing.a], pairing.a, scores)
    return Check(
        verdict=verdict,
        run=ours.label,
        baseline=theirs.label,
        margin=margin,
        length_margin=length_margin,
        coverage=coverage,
        min_coverage=min_coverage,
        partial=partial,
        decision=decision,
        places=places,
        arms=arms,
        gaps=dict(_failed(pairing) + Counter(cause for _, cause in absent)),
        holes=holes,
        damaged=damaged,
        unanswered=sum(trial["correct"] is None and trial["outcome"] not in FAILED for trial in pairing.a + pairing.b),
        notes=notes,
        caveats={"run": caveats(public[0]), "baseline": caveats(public[1])},
        details={title: table for title, table in details.items() if table.rows},
    )


def _check_shares(margin: float, length_margin: float | None, min_coverage: float) -> None:
    if not 0 < margin < 1:
        raise InputError(f"The margin is a share of accuracy between 0 and 1, such as 0.05, not {margin:g}.")
    if length_margin is not None and not 0 < length_margin <= 1:
        raise InputError(f"The length margin is a share of accuracy, such as 0.15, not {length_margin:g}.")
    if not 0 <= min_coverage <= 1:
        raise InputError(f"The floor on coverage is a share from 0 to 1, such as 0.95, not {min_coverage:g}.")


def _public(run: Run) -> Run:
    """The run's redacted trials and summary, from which nothing private can reach a job summary."""
    with redacted(run) as copy:
        return replace(copy, folder=run.folder)


def _in_arms(run: Run, arm: str | None) -> Run:
    arms = [arm] if arm else tested_arms(run.summary["arms"])
    rows = [trial for trial in run.rows if trial["arm"] in arms]
    return replace(run, rows=rows, summary=run.summary | {"arms": arms})


def _paired(run: Run, baseline: Run) -> Pairing:
    pairing = sides.paired(run, baseline)
    if pairing.changed:
        raise InputError(
            f"{wording.count(len(pairing.changed), 'trial')} of the baseline are on other instances than the run's: "
            f"{sides.why_apart(run, baseline, privacy.public_keys)}.\n"
            + (sides.wording_remedy(run, baseline) or "Run the baseline's model on this study again.")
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
    """The baseline's trials that the run lacks, each with its cause. Further repeats are none of them."""
    skipped = {condition_key(entry["condition"]) for entry in run.summary["skipped"]}
    cells = {(trial["arm"], *trial["condition"].items()) for trial in pairing.b}
    last_repeat = max(trial["repeat"] for trial in run.rows)

    def cause(trial: Trial) -> str:
        if condition_key(trial["condition"]) in skipped:
            return BEYOND_WINDOW
        if run.summary["stopped"] and (trial["arm"], *trial["condition"].items()) in cells:
            return UNSENT
        return NOT_IN_STUDY

    return [(trial, cause(trial)) for trial in pairing.only_b if trial["repeat"] <= last_repeat]


def _place(finding: Finding, arms: Sequence[str]) -> Place:
    part = finding.part
    return Place(_name(part, arms), part.arm, part.condition, part.guarded, finding.decision)


def _hole(part: Part, scores: PairedScores, arms: Sequence[str]) -> Hole:
    own = scores.at(part.rows)
    lacking = [side for side, values in zip(_SIDES, (own.a, own.b), strict=True) if np.isnan(values).any()]
    return Hole(_name(part, arms), float(own.scored.mean()), lacking)


def _name(part: Part, arms: Sequence[str]) -> str:
    return wording.place(part.condition, part.condition, part.arm if len(arms) > 1 else None)


def _study_items(needed: int, run: Run) -> int:
    """The count to set, in whole blocks. A study's `items` may be for each of several tasks."""
    tasks = max(len({trial["item"] for trial in run.rows}) // run.summary["items"], 1)
    share = run.summary["share"]
    return int(ceil(needed / tasks / share) * share)


def _by_condition(run: Run, trials: Sequence[Trial], scores: PairedScores) -> Table:
    numbers: dict[str, list[int]] = {}
    for n in np.flatnonzero(scores.scored).tolist():
        numbers.setdefault(wording.cell_name(run.summary, trials[n]), []).append(n)
    cells = {name: scores.at(np.array(some)).by_item() for name, some in numbers.items()}
    changes = {name: float(np.mean(cell.a - cell.b)) for name, cell in cells.items()}
    rows = []
    for name in sorted(changes, key=changes.__getitem__)[:_MAX_CELLS]:
        means = f"{cells[name].a.mean():.2f}", f"{cells[name].b.mean():.2f}"
        rows.append([name, f"{len(numbers[name]):,}", *means, f"{changes[name]:+.2f}"])
    caption = "Largest drop first. poisoncurve compare gives each row's interval."
    return Table(["where", "pairs", "run", "baseline", "difference"], rows, caption)


def _lost(run: Run, originals: Sequence[Trial], trials: Sequence[Trial], scores: PairedScores) -> Table:
    """Some of the `trials` that the run lost, with the texts that their `originals` had before redaction."""
    lost = np.flatnonzero(scores.a < scores.b).tolist()
    step = max(len(lost) // _MAX_LOST, 1)
    rows = []
    for n in lost[::step][:_MAX_LOST]:
        original = originals[n]
        texts = (original["question"], " / ".join(original["answers"]), original["reply"], original["outcome"])
        rows.append([wording.cell_name(run.summary, trials[n]), *(text[:_MAX_CHARACTERS] for text in texts)])
    caption = f"{len(rows)} of the {wording.count(len(lost), 'trial')} that only the baseline got right."
    return Table(["where", "question", "gold", "reply", "outcome"], rows, caption)
