"""A run without its author's paths, for its own report, and without anything private, for a published one.

A redacted run is built from what is known to be safe: numbers, and the words that poisoncurve chose. Whatever is drawn
from it can be published, even by a section that knows nothing of privacy.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from poisoncurve.errors import InputError
from poisoncurve.records import digest
from poisoncurve.reporting import privacy
from poisoncurve.reporting.caveats import caveats
from poisoncurve.runner.folder import FORMAT, STUDY, SUMMARY, TRIALS, Run, load
from poisoncurve.runner.rescore import rescored
from poisoncurve.sources.files import write_text
from poisoncurve.study import as_yaml

PRIVATE = "(private)"

# Parts of a summary and of a trial that hold no text but ours, arms' names and the levels of conditions.
_STATISTICS = ("axes", "arms", "cells", "contrasts", "curves", "skipped")
_TRIAL_KEPT = (
    *("condition", "arm", "repeat", "haystack", "cluster", "instance", "prompt_hash", "stop", "outcome", "correct"),
    *("recalled", "tokens", "passages", "calls", "usage", "cost", "received", "retries", "judged_by"),
)
_TRIAL_TEXTS = ("question", "reply", "chosen", "answer", "follow_up", "served_model", "provider")
_TRIAL_NOTES = ("facts", "details", "scores")
# Notes of our own arms: those that are one of a few fixed words, and those that are records of their own.
_NOTE_WORDS = ("stage", "stop", "withheld")
_NOTE_RECORDS = ("stages", "quotes")
_FIELD_NAME = re.compile(r"[\w -]{1,40}")
_SCALARS = {int, float, bool, type(None)}


def portable(run: Run) -> Run:
    """The run with each path in its model's name, its settings and its messages reduced to the file's name."""
    model = run.summary["model"]
    paths = _paths(privacy.typed_keys(run)) | _paths(model["options"])
    name = privacy.portable_name(model)
    if name != model["name"]:
        paths[model["name"].partition("/")[2]] = name.partition("/")[2]
    if not paths:
        return run
    # The longest path comes first, so that a folder's path does not match inside that of a file in it.
    pattern = re.compile("|".join(map(re.escape, sorted(paths, key=len, reverse=True))))

    def shortened(text: str) -> str:
        return pattern.sub(lambda match: paths[match[0]], text)

    run = _with_levels(run, privacy.portable_keys)
    keys = [key for key in ("detail", "details", "served_model") if any(row.get(key) for row in run.rows)]
    rows = [row | {key: _each_text(row[key], shortened) for key in keys if key in row} for row in run.rows]
    described = {key: value for key, value in run.summary.items() if key not in _STATISTICS}
    return Run(run.folder, rows, run.summary | _each_text(described, shortened))


@contextmanager
def redacted(run: Run) -> Iterator[Run]:
    """The run with its numbers whole, and with no question, answer, reply, prompt, path, endpoint or error message.

    Its folder is a temporary one with a redacted study.yaml and summary.json, so the run's own files are out of reach.
    """
    keys = privacy.public_keys(privacy.typed_keys(run))
    levelled = _with_levels(run, privacy.public_keys)
    summary = _public_summary(levelled)
    rows = _public_trials(levelled.rows)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_text(folder / STUDY, as_yaml(keys))
        write_text(folder / SUMMARY, json.dumps(summary, allow_nan=False) + "\n")
        yield Run(folder, rows, summary)


def is_redacted(run: Run) -> bool:
    return bool(run.summary.get("redacted"))


def redact(run: Run | str | Path, out: str | Path) -> Run:
    """Writes a redacted copy of a run's three files to the folder `out`, and gives it. `leaderboard` can rank it."""
    run = run if isinstance(run, Run) else load(run)
    out = Path(out).expanduser()
    _refuse_to_overwrite(out)
    # A copy has no replies to score again later, so it gets today's scores now.
    (run,) = rescored([run])
    run = replace(run, summary=run.summary | {"format": FORMAT})
    with redacted(run) as copy:
        write_text(out / SUMMARY, (copy.folder / SUMMARY).read_text(encoding="utf-8"))
        write_text(out / STUDY, (copy.folder / STUDY).read_text(encoding="utf-8"))
        write_text(out / TRIALS, "".join(json.dumps(row, separators=(",", ":")) + "\n" for row in copy.rows))
    return Run(out, copy.rows, copy.summary)


def _refuse_to_overwrite(out: Path) -> None:
    """The folder will be published whole, so it may hold nothing but an earlier redacted copy."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    try:
        only_ours = {path.name for path in out.iterdir()} <= {STUDY, SUMMARY, TRIALS}
        if only_ours and json.loads((out / SUMMARY).read_bytes())["redacted"]:
            return
    except (OSError, ValueError, KeyError, TypeError):
        pass
    raise InputError(f"{out} holds something other than a redacted run. Give --out a new folder.")


def _paths(settings: Mapping[str, Any]) -> dict[str, str]:
    """Each path among the settings, with its file's name."""
    found = {}
    for key, value in settings.items():
        for one in value if isinstance(value, list) else [value]:
            if privacy.is_path(key, one) and privacy.file_name(one) not in (one, "."):
                found[one] = privacy.file_name(one)
    return found


def _with_levels(run: Run, reduce: Callable[[Mapping[str, Any]], Mapping[str, Any]]) -> Run:
    """The run with the levels of its conditions reduced as the keys of a study are."""
    if is_redacted(run):
        return run
    renamed = {}
    for entry in (*run.summary["cells"], *run.summary["skipped"]):
        for key, level in entry["condition"].items():
            if isinstance(level, str) and level not in renamed and reduce({key: level})[key] != level:
                renamed[level] = _level_name(level, reduce({key: level})[key])
    if not renamed:
        return run

    def rename(text: str) -> str:
        return renamed.get(text, text)

    rows = [row | {"condition": _each_text(row["condition"], rename)} for row in run.rows]
    return Run(run.folder, rows, run.summary | {key: _each_text(run.summary[key], rename) for key in _STATISTICS})


def _level_name(level: str, reduced: str) -> str:
    """Two paths may end alike, and their conditions must not merge. So a name keeps a hash of the whole."""
    return reduced if reduced == privacy.hidden(level) else f"{reduced} ({digest(level)[:8]})"


def _each_text(data: Any, change: Callable[[str], str]) -> Any:
    """JSON data with `change` applied to each text that is a value."""
    if isinstance(data, dict):
        return {key: _each_text(value, change) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_each_text(value, change) for value in data]
    return change(data) if isinstance(data, str) else data


def _numbers(data: Any) -> Any:
    """JSON data with its numbers and the names of its fields, and no other text."""
    if isinstance(data, dict):
        return {_field_name(key): _numbers(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_numbers(value) for value in data]
    return data if isinstance(data, int | float) or not data else PRIVATE


def _field_name(key: Any) -> str:
    return str(key) if _FIELD_NAME.fullmatch(str(key)) else privacy.hidden(key)


def _public_summary(run: Run) -> dict[str, Any]:
    summary, model = run.summary, run.summary["model"]
    public = _numbers({key: value for key, value in summary.items() if key not in _STATISTICS})
    public |= {key: summary[key] for key in (*_STATISTICS, "version", "received", "reused") if key in summary}
    public["redacted"] = True
    about = privacy.public_keys({"name": summary["study"], "description": summary["description"]})
    public["study"] = about["name"]
    public["description"] = summary["description"] if about["description"] == summary["description"] else ""
    public["model"] |= {
        "name": privacy.public_name(model),
        "options": privacy.public_options(model["options"]),
        "variant": privacy.public_options(model["variant"]),
    }
    public["stopped"] = caveats(run)[0] if summary["stopped"] else None
    public["caveats"] = [_without_origin(sentence, run) for sentence in summary.get("caveats", ())]
    public["data"] = [{key: file[key] for key in ("key", "name", "sha256")} for file in summary.get("data", ())]
    public["sent"] = [
        {"parameters": privacy.public_options(form["parameters"]), "calls": form["calls"]}
        for form in summary.get("sent", ())
    ]
    if summary.get("service"):
        public["service"]["rejected"] = [_field_name(name) for name in summary["service"].get("rejected", ())]
    return public


def _without_origin(sentence: str, run: Run) -> str:
    """A caveat is written to be published. But it may quote a model's name, and that may be a path."""
    model = run.summary["model"]
    if model["endpoint"]:
        sentence = sentence.replace(model["endpoint"], PRIVATE)
    kind, _, asked_for = model["name"].partition("/")
    names = {asked_for, *(row.get("served_model") or "" for row in run.rows)} - {""}
    for name in sorted(names, key=len, reverse=True):
        shown = privacy.public_name(model | {"name": f"{kind}/{name}"})
        sentence = sentence.replace(name, shown.removeprefix(f"{kind}/"))
    return sentence


def _item_name(item: str) -> str:
    """A user's own ids can be telling, such as the names of files. A hash pairs the trials just as well."""
    return item if re.fullmatch(r"\d{1,6}|#[\da-f]{16}", item) else f"#{digest(item)[:16]}"


def _public_trials(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Field by field, since most fields need no work in any trial, and a run may have millions."""
    item_name = cache(_item_name)
    answers = [PRIVATE]
    public = [{**row, "item": item_name(row["item"]), "answers": answers, "detail": ""} for row in rows]
    for key in set().union(*rows) - {*_TRIAL_KEPT, "item", "answers", "detail"}:
        filled = [row for row in public if row.get(key)]
        if key in _TRIAL_TEXTS:
            for row in filled:
                row[key] = PRIVATE
        elif key not in _TRIAL_NOTES:
            for row in filled:
                row[key] = _public_note(key, row[key])
        elif not _only_numbers([row[key] for row in filled]):
            for row in filled:
                row[key] = _public_notes(row[key])
    return public


def _only_numbers(notes: Sequence[Mapping[str, Any]]) -> bool:
    types = set(map(type, chain.from_iterable(one.values() for one in notes)))
    return types <= _SCALARS and all(_field_name(key) == key for key in set().union(*notes))


def _public_notes(notes: Mapping[str, Any]) -> dict[str, Any]:
    """What a generator, an arm or a judge noted. Its code names the notes, but a value may be anyone's text."""
    # The card of a predictor names checkpoints and conditions, and says nothing without them.
    return {_field_name(key): _public_note(key, value) for key, value in notes.items() if key != "predictor"}


def _public_note(key: str, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_public_note(key, part) for part in value]
    if isinstance(value, Mapping):  # the keys of an unknown mapping could be answers, as in a count of votes
        return _public_notes(value) if key in _NOTE_RECORDS else {}
    if key in _NOTE_WORDS and isinstance(value, str) and _FIELD_NAME.fullmatch(value):
        return value
    return _numbers(value)
