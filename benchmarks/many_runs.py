"""`report`, `compare`, `check` and `leaderboard` on 20 runs of 50,000 trials each, as whole processes."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import poisoncurve
from benchmarks.harness import POISONCURVE, Result, process
from poisoncurve.evaluators.summary import summarise
from poisoncurve.records import digest

RUNS, ITEMS = 20, 5000
SECONDS, MIB = 30, 2048


def write_runs(root: Path, count: int = RUNS, items: int = ITEMS) -> list[Path]:
    """One small simulated run, repeated up to size, with outcomes drawn afresh for each model.

    All share the first model's cells in summary.json, which only a report reads.
    """
    sizes = {"sentences": [20, 40, 80, 160, 320], "decoys": [9, 19], "items": 50, "share": 10}
    seed = poisoncurve.run("quick", "sim/seed", root / "seed", report=False, progress=False, **sizes)
    rows = [
        row
        | {"item": str(int(row["item"]) + first), "cluster": str((int(row["item"]) + first) // 10)}
        | {"instance": digest(row["instance"], first)[:16], "reply": f"The locker code is {row['reply']}."}
        for first in range(0, items, 50)
        for row in seed.rows
    ]
    rights, wrongs = ([json.dumps(row | fields) + "\n" for row in rows] for fields in (_outcome(True), _outcome(False)))
    hardness = np.log([row["condition"]["sentences"] * row["condition"]["decoys"] for row in rows])
    folders, summary = [root / f"model-{n}" for n in range(count)], {}
    for n, folder in enumerate(folders):
        folder.mkdir()
        right = np.random.default_rng(n).logistic(size=len(rows)) + 8 - n / 20 > hardness
        summary = summary or seed.summary | summarise([r | _outcome(bool(x)) for r, x in zip(rows, right, strict=True)])
        own = {"model": summary["model"] | {"name": f"sim/{folder.name}"}, "items": items, "trials": len(rows)}
        (folder / "trials.jsonl").write_text("".join((wrongs, rights)[x][at] for at, x in enumerate(right.tolist())))
        (folder / "summary.json").write_text(json.dumps(summary | own))
        shutil.copy(seed.folder / "study.yaml", folder)
    return folders


def _outcome(right: bool) -> dict[str, object]:
    return {"correct": right, "outcome": "correct" if right else "decoy"}


def measure() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        runs = write_runs(root)
        yield _timed("report, one run", ["report", runs[0]], runs[0] / "report.html")
        yield _timed("compare, two runs", ["compare", *runs[:2], "--out", root], root / "compare.html")
        yield _timed("check, two runs", ["check", runs[0], "--baseline", runs[1]])
        board, page = ["leaderboard", *runs, "--out", root / "site"], root / "site/index.html"
        yield _timed(f"leaderboard, {RUNS} runs", board, page)
        for folder in runs[1:]:
            shutil.copy(runs[0] / "report.html", folder)
        yield _timed(f"leaderboard --show-text, which copies the reports, {RUNS} runs", [*board, "--show-text"], page)


def _timed(what: str, arguments: list[object], page: Path | None = None) -> Result:
    seconds, mib, _ = process([*POISONCURVE, *arguments])
    measured = f"{seconds:.1f} s, {mib:,.0f} MiB" + (
        f", a page of {page.stat().st_size / 1000:,.0f} kB" if page else ""
    )
    return Result(
        f"{what} of {ITEMS * 10:,} trials", measured, f"under {SECONDS} s and 2 GB", seconds < SECONDS and mib < MIB
    )
