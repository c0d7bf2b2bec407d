"""What it takes to get this run again."""

import shlex
from collections.abc import Mapping
from typing import Any

from poisoncurve.reporting import privacy, wording
from poisoncurve.reporting.content import Block, Code, Content, Section, Table
from poisoncurve.reporting.redaction import is_redacted
from poisoncurve.runner.folder import STUDY, Run
from poisoncurve.study import FILE_KEYS, as_yaml


def build(run: Run) -> Content:
    summary, model = run.summary, run.summary["model"]
    keys = privacy.portable_keys(privacy.typed_keys(run))
    files = _files(summary, keys)
    usage = ", ".join(f"{number:,} {kind.replace('_', ' ')}" for kind, number in summary["usage"].items() if number)
    calls = summary["bill_now"]["calls"] if summary.get("bill_now") else summary["calls_now"]
    rows = [
        ["poisoncurve", summary["version"]],
        ["model", run.label],
        *([["endpoint", model["endpoint"]]] if model["endpoint"] else []),
        *([key, str(value)] for key, value in model["variant"].items() if value not in (None, {})),
        *files,
        ["tokens", usage or "not reported"],
        ["cost to reproduce", wording.dollars(summary["cost"])],
        ["spent now", f"{wording.dollars(summary['spent_now'])} on {wording.count(calls, 'call')}"],
    ]
    blocks: list[Block] = [
        Table(["what", "value"], rows, prose=["value"]),
        f"Save this as {STUDY}, beside the files that it names:" if files else f"Save this as {STUDY}:",
        Code(as_yaml(keys)),
        "Then run:",
        Code(_command(model)),
    ]
    if is_redacted(run):
        blocks.append("A value that is marked as private stands for one that only the run's author has.")
    return Content("To reproduce", blocks)


def _files(summary: Mapping[str, Any], keys: Mapping[str, Any]) -> list[list[str]]:
    """A row for each of the study's data files: its name, and its checksum if the run recorded one."""
    recorded = summary.get("data") or ()
    rows = [
        [file["key"], f"{file['name']}, SHA-256 {file['sha256']}" if file["sha256"] else file["name"]]
        for file in recorded
    ]
    unrecorded = [key for key in FILE_KEYS if key not in {file["key"] for file in recorded}]
    return rows + [[key, keys[key]] for key in unrecorded if privacy.is_path(key, keys.get(key))]


def _command(model: Mapping[str, Any]) -> str:
    if model["name"].startswith("function/"):
        return f'poisoncurve.run("{STUDY}", model=your_function)'
    options = [word for key, value in model["options"].items() for word in ("-M", f"{key}={value}")]
    endpoint = ["--base-url", model["endpoint"]] if model["endpoint"] else []
    return shlex.join(["poisoncurve", "run", STUDY, "-m", model["name"], *options, *endpoint])


SECTION = Section(99, build)
