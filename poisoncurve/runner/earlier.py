"""The results that a folder already has: when they may be replaced, and where they go then."""

import hashlib
import json
import shlex
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from poisoncurve import plugins
from poisoncurve.errors import InputError
from poisoncurve.runner.saved import RESULTS, STUDY, SUMMARY, TRIALS, Run, place_of, study_keys
from poisoncurve.runner.store import Store
from poisoncurve.runner.summary_file import FORMAT, read_summary
from poisoncurve.runner.trials_file import Row, each_trial
from poisoncurve.sources.files import replacing
from poisoncurve.study import Study

EARLIER = "earlier"


def answered_trials(folder: Path) -> Iterator[Row]:
    """The folder's saved trials that have a score, one at a time."""
    return (row for row in _saved_trials(folder) if row and row["correct"] is not None)


def refuse_without_replies(folder: Path, store: Store) -> None:
    """Refuses a folder whose results do not rest on its own replies, such as a baseline."""
    if store.note("salvaged"):  # the run is there to buy the lost replies again
        return
    requests = set()
    texts = set()
    for row in answered_trials(folder):
        if row["prompt_hash"]:
            requests.add(hash((row["prompt_hash"], row["repeat"])))
        if row["arm"] == "raw" and row["calls"] == 1:  # another arm may score a text of its own making
            texts.add(hash(row["reply"]))
    if texts:
        texts.difference_update(hash(reply.text.encode(errors="replace").decode()) for reply in store.replies())
    if texts or len(requests) > len(store):
        cause = f"since its {Store.file} has lost them" if store.path.exists() else "as a baseline does"
        raise InputError(
            f"{folder} holds results without their replies, {cause}, so they could not be made again. "
            "They can still be shown and compared. To run the study, choose another --out."
        )


def keep_replaced(run: Run, study: Study) -> str | None:
    """Copies the folder's results aside, unless `run` has all that they have. Gives what to tell the user, if so."""
    folder = run.folder
    scores = {_scored(row) for row in run.rows}
    earlier = lost = damaged = 0
    for row in _saved_trials(folder):
        if row is None:
            damaged += 1
        else:
            earlier += 1
            lost += row["correct"] is not None and _scored(row) not in scores
    if not earlier and not damaged:
        return _keep_strays(folder, study)
    if not lost and not damaged:
        return None
    kept = keep(folder, RESULTS)
    if not lost:
        return f"{folder / TRIALS} had damaged lines. The files as they were are kept in {kept}."
    return (
        f"{folder} held {earlier:,} trials and now holds {len(run.rows):,}; {lost:,} are gone or changed. "
        f"The earlier results are kept in {kept}. {_way_back(kept, run, study)}"
    )


def _keep_strays(folder: Path, study: Study) -> str | None:
    """Without trials, nothing shows that the other two files can be made again."""
    if (folder / SUMMARY).exists() or ((folder / STUDY).exists() and not holds_study(folder, study)):
        return f"{folder} had a {STUDY} or {SUMMARY} with no trials. It is kept in {keep(folder, RESULTS)}."
    return None


def holds_study(folder: Path, study: Study) -> bool:
    return (folder / STUDY).is_file() and (folder / STUDY).read_bytes() == study.to_yaml().encode()


def keep(folder: Path, names: Iterable[str]) -> Path:
    """Copies those of the files that exist into a folder under earlier/, which is named after their contents."""
    paths = [folder / name for name in names if (folder / name).is_file()]
    contents = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            contents.update(hashlib.file_digest(file, "sha256").digest())
    kept = folder / EARLIER / contents.hexdigest()[:8]
    for path in paths:
        with replacing(kept / path.name) as draft:
            shutil.copyfile(path, draft)
    return kept


def command(verb: str, kept: Path, model: Mapping[str, Any], *more: str) -> str:
    """The command that runs the study kept in `kept` into the folder that it came from. `model` is a summary's."""
    words = ["poisoncurve", verb, str(kept / STUDY), "-m", model["name"]]
    for key, value in model["options"].items():
        words += ["-M", f"{key}={value if isinstance(value, str) else json.dumps(value)}"]
    if model.get("endpoint"):
        words += ["--base-url", model["endpoint"]]
    return shlex.join([*words, *more, "--out", str(kept.parent.parent)])


def _way_back(kept: Path, run: Run, study: Study) -> str:
    summary, _ = read_summary(kept / SUMMARY)
    opening = f"poisoncurve.load({str(kept)!r}) opens them."
    if "model" not in summary or not _has_adapter(summary["model"]["name"]) or "generator" not in study_keys(kept):
        return opening
    if summary.get("format") != FORMAT:
        opening = "They were scored by an earlier release's rules."
        if {place_of(row) for row in answered_trials(kept)} <= set(map(place_of, run.rows)):
            return opening
        return f"{opening} To bring them back, scored by today's: {command('run', kept, summary['model'])}"
    if holds_study(kept, study) and summary["model"]["options"] == run.summary["model"]["options"]:
        return opening  # the command would be the one that has just run
    return f"To bring them back: {command('run', kept, summary['model'])}"


def _has_adapter(model: str) -> bool:
    try:
        plugins.find("poisoncurve.adapters", "ADAPTER", model.partition("/")[0])
    except InputError:
        return False
    return True


def _saved_trials(folder: Path) -> Iterable[Row | None]:
    return each_trial(folder / TRIALS) if (folder / TRIALS).is_file() else ()


def _scored(row: Row) -> int:
    """Equal for two trials that put the same prompt in the same place, with the same reply and outcome."""
    return hash((place_of(row), row["prompt_hash"], row["reply"], row["outcome"]))
