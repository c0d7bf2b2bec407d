"""What a reader must know before trusting a run's numbers. Whatever shows the numbers shows these too."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from poisoncurve.reporting import wording
from poisoncurve.runner.folder import Run


def caveats(run: Run, causes: bool = False) -> list[str]:
    """The run's caveats, a sentence or two each. They are safe to publish, unless `causes` is set.

    `causes` adds why the run stopped and why calls failed. Those messages can name an endpoint or quote a prompt.
    """
    summary = run.summary
    found = [
        _stopped(summary, causes),
        _unanswered(run, causes),
        _guessed(run),
        _chance(summary),
        _skipped(summary),
        *summary.get("caveats", ()),
    ]
    return [sentence for sentence in found if sentence]


def _stopped(summary: Mapping[str, Any], causes: bool) -> str | None:
    if summary.get("partial"):  # a damaged run, which has a caveat of its own
        return None
    if summary["stopped"] and not causes:
        return "The run stopped early, and has only the items that were complete by then."
    return summary["stopped"]


def _unanswered(run: Run, causes: bool) -> str | None:
    unanswered = [trial for trial in run.rows if trial["correct"] is None]
    if not unanswered:
        return None
    outcomes = Counter(trial["outcome"] for trial in unanswered)
    kinds = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common())
    sentence = f"{len(unanswered):,} of {len(run.rows):,} trials are unanswered ({kinds}); accuracy leaves them out."
    details = Counter(trial["detail"] for trial in unanswered if trial["detail"])
    if causes and details:
        sentence += f" The commonest cause: {details.most_common(1)[0][0]}"
    if causes and outcomes["out_of_tokens"]:
        sentence += " To ask the replies that were cut off again with more room, run with -M retry_tokens=N."
    return sentence


def _guessed(run: Run) -> str | None:
    guessed = sum(trial.get("judged_by") == "guess" and trial["correct"] is not None for trial in run.rows)
    if not guessed:
        return None
    return (
        f"In {guessed:,} of {len(run.rows):,} trials the reply was not plain and no follow-up settled it. "
        "They are scored by the rules' best reading."
    )


def _chance(summary: Mapping[str, Any]) -> str | None:
    guessed = [cell for cell in summary["cells"] if cell["chance"] and cell["chance"] < 1]
    if not guessed:
        return None
    return (
        f"In {wording.count(len(guessed), 'cell')} nothing tells the gold from its decoys, so no reader can "
        "beat chance there: a fall to chance is no fault of the model."
    )


def _skipped(summary: Mapping[str, Any]) -> str | None:
    skipped = [entry["condition"] for entry in summary["skipped"]]
    if not skipped:
        return None
    ran = [cell["condition"] for cell in summary["cells"]]
    varying = [axis for axis in skipped[0] if any(one.get(axis) != skipped[0][axis] for one in skipped + ran)]
    # One axis is enough to name the skipped conditions if none of its skipped levels ran.
    telling = [axis for axis in varying if not {one[axis] for one in skipped} & {one[axis] for one in ran}]
    names = "; ".join(dict.fromkeys(wording.place(one, telling[:1] or varying) for one in skipped))
    return f"Skipped, as beyond the model's window of {summary['model']['window']:,} tokens: {names}."
