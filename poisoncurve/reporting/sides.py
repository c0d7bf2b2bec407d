"""Two runs about to be compared: their pairs, and what sets the runs apart."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from poisoncurve.errors import InputError
from poisoncurve.evaluators.cells import Trial, cells_of
from poisoncurve.evaluators.pairing import Pairing, pair
from poisoncurve.reporting import privacy, wording
from poisoncurve.runner.folder import STUDY, Run, load
from poisoncurve.settings import NULLS
from poisoncurve.study import wording_of

RunOrFolder = Run | str | Path
Redaction = Callable[[Mapping[str, Any]], Mapping[str, Any]]
"""Takes a study's keys, and gives them as they may be shown."""

_MAX_VALUE = 60
_MAX_PLACES = 4


def opened(run: RunOrFolder) -> Run:
    return run if isinstance(run, Run) else load(run)


def names(runs: Sequence[Run]) -> list[str]:
    """The runs' labels. Equal ones get the model settings that differ, or failing that the end of their folders."""
    found = [run.label for run in runs]
    for label in set(found):
        if len(twins := [n for n, run in enumerate(runs) if run.label == label]) == 1:
            continue
        options = [privacy.portable_keys(runs[n].summary["model"]["options"]) for n in twins]
        keys = differing(options)
        choices = [[", ".join(f"{key}={one[key]}" for key in keys if key in one) or "defaults" for one in options]]
        parts = [runs[n].folder.resolve().parts for n in twins]
        choices += [["/".join(path[-depth:]) for path in parts] for depth in range(1, max(map(len, parts)))]
        numbers = [str(n + 1) for n in range(len(twins))]
        for n, mark in zip(twins, next((c for c in choices if len(set(c)) == len(c)), numbers), strict=True):
            found[n] = f"{label} [{mark}]"
    return found


def differing(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for one in settings for key in one)
    return [key for key in keys if any(_levels(one.get(key)) != _levels(settings[0].get(key)) for one in settings)]


def _levels(value: Any) -> Any:
    """A sweep of one value is that value."""
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def study_keys(run: Run) -> dict[str, Any]:
    """The study as it was written down. Unlike `run.study`, this needs neither its generator nor its data."""
    keys = privacy.stored_keys(run)
    return {key: value for key, value in keys.items() if key not in ("name", "description")}


def study_differences(a: Mapping[str, Any], b: Mapping[str, Any], redact: Redaction = privacy.portable_keys) -> str:
    """The keys that differ, with both values. Under two generators nearly all do, so only those are named."""

    def shown(value: Any) -> str:
        text = "unset" if value in (None, "null") else ",".join(map(str, value)) if isinstance(value, list) else value
        return " ".join(str(text).split())[:_MAX_VALUE]

    a, b = _with_wordings([a, b])
    keys = differing([a, b])
    if not keys:
        return ""
    ours = redact(a)
    theirs = redact(b)
    found = []
    for key in ["generator"] if "generator" in keys else keys:
        if ours.get(key) == theirs.get(key):
            found.append(f"{key} is {shown(ours.get(key))} from two different folders")
        else:
            found.append(f"{key} is {shown(ours.get(key))} against {shown(theirs.get(key))}")
    return "; ".join(found)


def _with_wordings(studies: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The studies with the `wording` that each was asked in. Beside a prompt of the user's own, it means nothing."""
    has_own_prompt = any(keys.get("prompt") not in (None, *NULLS) for keys in studies)
    versions = [None if has_own_prompt else wording_of(keys) for keys in studies]
    return [{**keys, "wording": version and str(version)} for keys, version in zip(studies, versions, strict=True)]


def wording_remedy(a: Run, b: Run) -> str | None:
    """How to bring two runs to one version of the built-in prompt, as a sentence. None if that is not what differs."""
    ours, theirs = (keys["wording"] for keys in _with_wordings([study_keys(a), study_keys(b)]))
    if not ours or not theirs or ours == theirs:
        return None
    later = a if ours > theirs else b
    return f"Run the study of {later.folder} again with --set wording={min(ours, theirs)}."


def why_apart(a: Run, b: Run, redact: Redaction = privacy.portable_keys) -> str:
    return study_differences(study_keys(a), study_keys(b), redact) or why_equal_studies_differ(a, b)


def why_equal_studies_differ(a: Run, b: Run) -> str:
    """Why two runs of one study can be on different instances. It reads only their summaries."""
    versions = a.summary["version"], b.summary["version"]
    if versions[0] != versions[1]:
        return f"the studies are equal, but poisoncurve is {versions[0]} against {versions[1]}"
    return "the studies are equal, so their data differ, or the models wrote their own contexts"


def paired(a: Run, b: Run) -> Pairing:
    """The runs' pairs, or an error that says why there are none."""
    for run in (a, b):
        if not run.rows:
            raise InputError(f"{run.folder} has no trials. Run its study again.")
    if not (pairing := pair(a.rows, b.rows)).a:
        raise InputError(
            f"{a.folder} and {b.folder} have no trial on an identical instance: {why_apart(a, b)}.\n"
            + (wording_remedy(a, b) or f"Run both from one study, such as {b.folder / STUDY}.")
        )
    return pairing


def notes(
    a: Run, b: Run, pairing: Pairing, labels: Sequence[str], redact: Redaction = privacy.portable_keys
) -> list[str]:
    """What a reader must know of the pairing."""
    found = []
    if pairing.changed:
        found.append(f"Left out, as the instances differ between the runs: {_some(pairing.changed, b)}.")
    for run, label, alone in ((a, labels[0], pairing.only_a), (b, labels[1], pairing.only_b)):
        if alone:
            found.append(f"Left out, as only {label} has them: {_some(alone, run)}.")
    if differences := study_differences(study_keys(a), study_keys(b), redact):
        found.append(f"The studies differ: {differences}.")
    if reworded := pairing.reworded:
        found.append(f"In {wording.count(reworded, 'pair')} the arms made different prompts of the same instance.")
    return found


def listed(places: Collection[str]) -> str:
    more = f"; and {len(places) - _MAX_PLACES} more" if len(places) > _MAX_PLACES else ""
    return "; ".join(list(places)[:_MAX_PLACES]) + more


def _some(trials: Sequence[Trial], run: Run) -> str:
    """A count of trials, and where they are unless that is everywhere."""
    cells = cells_of(trials)
    places = dict.fromkeys(wording.cell_name(run.summary, cell.trials[0]) for cell in cells)
    where = f" ({listed(places)})" if len(cells) < len(run.summary["cells"]) else ""
    return wording.count(len(trials), "trial") + where
