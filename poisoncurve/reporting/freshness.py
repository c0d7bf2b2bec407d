"""Refuses to check a run against its own replies, which could only pass."""

from collections.abc import Sequence
from typing import Any

from poisoncurve.errors import InputError
from poisoncurve.evaluators.cells import Trial
from poisoncurve.evaluators.pairing import pair
from poisoncurve.records import FAILED
from poisoncurve.reporting import wording
from poisoncurve.runner.folder import SUMMARY, TRIALS, Run

_REMEDY = "Run the study into a new --out, so that the model is asked again."
# These models' replies are stored under their weights and settings, so a changed model reuses none of them.
_KNOWN_WEIGHTS = ("hf/", "sim/")


def refuse_same_replies(run: Run, baseline: Run) -> None:
    """Takes both runs as they were stored, and raises InputError if they are not two separate measurements."""
    if _same_command(run, baseline) or (same_trials(run, baseline) and _same_files(run, baseline)):
        raise InputError(f"{run.folder} is its own baseline, or a copy of it, so it could not fail. {_REMEDY}")
    shared = _shared(run, baseline)
    if shared:
        raise InputError(
            f"{run.folder} and {baseline.folder} have the same stored {shared}, "
            f"which cannot show that the model changed. {_REMEDY}"
        )


def same_trials(run: Run, baseline: Run) -> bool:
    """Whether two runs of one model's name have the same replies and outcomes, trial for trial."""

    def gist(trial: Trial) -> tuple[Any, ...]:
        return trial["instance"], trial["arm"], trial["reply"], trial["outcome"], trial.get("received")

    if run.label != baseline.label or len(run.rows) != len(baseline.rows):
        return False
    return all(gist(ours) == gist(theirs) for ours, theirs in zip(run.rows, baseline.rows, strict=True))


def _same_files(run: Run, baseline: Run) -> bool:
    """Whether the files are the same ones, or copies that kept their times."""
    for name in (SUMMARY, TRIALS):
        ours = run.folder / name
        theirs = baseline.folder / name
        if not (ours.exists() and theirs.exists()):
            return False
        written = ours.stat().st_mtime_ns
        # Archives and images round the times of unrelated files to the same second.
        same_moment = written == theirs.stat().st_mtime_ns and written % 10**9 != 0
        if not (same_moment or ours.samefile(theirs)):
            return False
    return True


def _same_command(run: Run, baseline: Run) -> bool:
    """Whether one command wrote both. A redacted copy has no replies to compare, but has the same outcomes."""
    written = run.summary.get("written")
    if written is None or written != baseline.summary.get("written"):
        return False
    return [trial["outcome"] for trial in run.rows] == [trial["outcome"] for trial in baseline.rows]


def _shared(run: Run, baseline: Run) -> str | None:
    """The stored replies that both runs rest on, in words, if there are any and the model could have changed since."""
    if _is_served(run) and _is_served(baseline):
        pairs = _replied_pairs(run, baseline)
        count = sum(_same_time(ours, theirs) for ours, theirs in pairs) or _shared_undated(run, baseline, pairs)
        return f"reply in {wording.count(count, 'trial')}" if count else None
    if run.label != baseline.label or run.label.startswith(_KNOWN_WEIGHTS):
        return None
    if set(run.summary.get("stamps", ())) & set(baseline.summary.get("stamps", ())):
        return "replies"
    if _has_undated(run) and _has_undated(baseline) and _shared_undated(run, baseline, _replied_pairs(run, baseline)):
        return "replies"
    return None


def _has_undated(run: Run) -> bool:
    return run.summary["format"] == 1 or bool(run.summary.get("reused", {}).get("undated"))


def _is_served(run: Run) -> bool:
    model = run.summary["model"]
    return bool(model.get("served", model["endpoint"]))


def _replied_pairs(run: Run, baseline: Run) -> list[tuple[Trial, Trial]]:
    """A failed call is not stored, so it cannot have been reused."""
    pairing = pair(run.rows, baseline.rows)
    pairs = zip(pairing.a, pairing.b, strict=True)
    return [both for both in pairs if not any(trial["outcome"] in FAILED for trial in both)]


def _same_time(ours: Trial, theirs: Trial) -> bool:
    received = ours.get("received")
    return received is not None and received == theirs.get("received")


def _shared_undated(run: Run, baseline: Run, pairs: Sequence[tuple[Trial, Trial]]) -> int:
    """The replies that version 0.1 stored, with no time, if they are all equal and one side reused its own."""
    undated = [both for both in pairs if all(trial.get("received") is None for trial in both)]
    models = [(one.summary["model"]["name"], one.summary["model"]["endpoint"]) for one in (run, baseline)]
    if not undated or models[0] != models[1] or any(ours["reply"] != theirs["reply"] for ours, theirs in undated):
        return 0
    ours, theirs = zip(*undated, strict=True)
    return len(undated) if _reused(run, ours) or _reused(baseline, theirs) else 0


def _reused(run: Run, undated: Sequence[Trial]) -> bool:
    """Whether the command that wrote the run may have asked for none of these trials."""
    if run.summary["format"] > 1:
        return True  # a later version wrote the row, and it dates every reply that it asks for
    other_prompts = {_call(trial) for trial in run.rows} - {_call(trial) for trial in undated}
    return run.summary["calls_now"] <= len(other_prompts)


def _call(trial: Trial) -> tuple[str, int]:
    return trial["prompt_hash"], trial["repeat"]
