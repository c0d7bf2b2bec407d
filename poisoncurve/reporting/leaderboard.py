"""A leaderboard of finished runs: which of them share a table, and each one's figures."""

import multiprocessing
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from poisoncurve import __version__
from poisoncurve.errors import InputError
from poisoncurve.evaluators.pairing import tested_arms
from poisoncurve.evaluators.ranking import standings
from poisoncurve.evaluators.sheets import Sheet, sheet_of, tables_of
from poisoncurve.reporting import privacy, report, sides, site, site_files
from poisoncurve.reporting.caveats import caveats
from poisoncurve.reporting.redaction import redacted
from poisoncurve.runner import folder as run_folder
from poisoncurve.runner.folder import Run
from poisoncurve.runner.rescore import rescored
from poisoncurve.sources.files import read_text

FORMAT = 1
MAX_RUNS = 500

_NO_FOLDER = Path("/withheld")


@dataclass(frozen=True, eq=False)
class _Entrant:
    """All that a leaderboard keeps of a run, and may publish. `run` has no trials, and `sheets` are by arm."""

    run: Run
    study_keys: dict[str, Any]
    sheets: dict[str, Sheet]
    caveats: list[str]
    page: str
    withheld: str | None


def leaderboard(
    runs: Iterable[sides.RunOrFolder], out: str | Path | None = None, *, show_text: bool = False, workers: int = 1
) -> dict[str, Any]:
    """The leaderboard as JSON data: `tables`, each with `entries` from the best down. With `out`, it writes the site.

    Each arm of a run is an entry, other than the controls. Neither the data nor the site has a question, reply, prompt,
    path or endpoint, unless `show_text` asks for them and the run's data set allows it. On Linux, `workers` forked
    processes read the runs and draw their reports, each holding one run's trials at a time.
    """
    given = [runs] if isinstance(runs, str | Path | Run) else list(runs)
    sources = {(run.folder if isinstance(run, Run) else Path(run).expanduser()).resolve(): run for run in given}
    if not 0 < len(sources) <= MAX_RUNS:
        raise InputError(f"A leaderboard takes 1 to {MAX_RUNS} runs, not {len(sources):,}.")
    if out is not None:
        site_files.refuse_foreign(Path(out).expanduser(), site_files.TOP_FILES)
    entrants = _entrants(list(sources.values()), show_text, out is not None, workers)
    reports = dict(zip(entrants, site.report_paths([entrant.run for entrant in entrants]), strict=True))
    rows = [(entrant, arm) for entrant in entrants for arm in entrant.sheets]
    groups = [[rows[n] for n in sorted(group)] for group in tables_of([entrant.sheets[arm] for entrant, arm in rows])]
    groups.sort(key=lambda group: -len(group))
    tables = [_table(group, reports) for group in groups]
    for n, table in enumerate(tables):
        twin = next(m for m in range(n + 1) if tables[m]["study"] == table["study"])
        if twin < n:
            why = _why_apart(groups[n][0][0], groups[twin][0][0])
            table["notes"].append(f"These runs are on other instances than those of table {twin + 1}: {why}.")
    board = {"format": FORMAT, "version": __version__, "tables": tables}
    if out is not None:
        pages = {reports[entrant]: entrant.page for entrant in entrants}
        site_files.replace_site(Path(out).expanduser(), site.files(board, pages))
    return board


def _entrants(sources: Sequence[sides.RunOrFolder], show_text: bool, with_pages: bool, workers: int) -> list[_Entrant]:
    read = partial(_entrant, show_text=show_text, with_page=with_pages)
    in_memory = any(isinstance(source, Run) for source in sources)
    if in_memory or min(workers, len(sources)) < 2 or sys.platform != "linux":
        return list(map(read, sources))
    # Sheets hold Python's hashes of instances, which agree between processes only if they are forked.
    with ProcessPoolExecutor(min(workers, len(sources)), multiprocessing.get_context("fork")) as pool:
        return list(pool.map(read, sources))


def _entrant(source: sides.RunOrFolder, show_text: bool, with_page: bool) -> _Entrant:
    (opened,) = rescored([sides.opened(source)])
    if not opened.rows:
        raise InputError(f"{opened.folder} has no trials. Run its study again, or leave it out.")
    withheld = privacy.withheld(opened) if show_text else None
    public = not show_text or bool(withheld)
    with redacted(opened) if public else nullcontext(opened) as run:
        # A report on disk is of the files beside it. A run in memory may have been changed since.
        ready = run.folder / run_folder.REPORT
        if not with_page:
            page = ""
        elif ready.is_file() and not isinstance(source, Run) and not run.summary.get("rescored"):
            page = read_text(ready)
        else:
            page = report.render(run)
        return _Entrant(
            # Runs with one label are told apart by their folders. Without folders, they are numbered.
            run=replace(run, rows=(), folder=_NO_FOLDER if public else run.folder),
            study_keys=sides.study_keys(run),
            sheets=_sheets(run),
            caveats=caveats(run),
            page=page,
            withheld=withheld,
        )


def _sheets(run: Run) -> dict[str, Sheet]:
    summary = run.summary
    skipped = [entry["condition"] for entry in summary["skipped"]]
    sheets = {}
    for arm in tested_arms(summary["arms"]):
        trials = [trial for trial in run.rows if trial["arm"] == arm]
        sheets[arm] = sheet_of(trials, summary["items"], skipped, bool(summary["stopped"]))
    return sheets


def _table(group: list[tuple[_Entrant, str]], reports: dict[_Entrant, str]) -> dict[str, Any]:
    table = standings([entrant.sheets[arm] for entrant, arm in group])
    entrants = list(dict.fromkeys(entrant for entrant, _ in group))
    names = dict(zip(entrants, sides.names([entrant.run for entrant in entrants]), strict=True))
    entries = [
        {
            "name": names[entrant] + ("" if arm == "raw" else f", {arm}"),
            "model": entrant.run.summary["model"]["name"],
            "arm": arm,
            "simulated": entrant.run.summary["model"]["simulated"],
            "run_cost": entrant.run.summary["cost"],
            "report": reports[entrant],
            "caveats": entrant.caveats,
        }
        | entry
        for (entrant, arm), entry in zip(group, table["entries"], strict=True)
    ]
    entries.sort(key=lambda entry: (-(entry["area"] or {"value": -1})["value"], entry["name"]))
    notes = []
    room = {entrant.study_keys.get("max_output_tokens", "") for entrant in entrants}
    if len(room) > 1:
        notes.append(f"The runs had different room for their answers: max_output_tokens {', '.join(sorted(room))}.")
    for reason in dict.fromkeys(entrant.withheld for entrant in entrants if entrant.withheld):
        notes.append(f"The reports show no text. {reason}")
    about = {key: entrants[0].run.summary[key] for key in ("study", "description")}
    return about | table | {"entries": entries, "notes": notes}


def _why_apart(a: _Entrant, b: _Entrant) -> str:
    return sides.study_differences(a.study_keys, b.study_keys) or sides.why_equal_studies_differ(a.run, b.run)
