"""A leaderboard as a static site, Markdown, CSV and JSON."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import cycle, product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from poisoncurve.evaluators.pairing import MIN_COVERAGE
from poisoncurve.reporting import figures, formats, sides, wording
from poisoncurve.reporting.content import Plot, Table
from poisoncurve.reporting.page import templates
from poisoncurve.reporting.site_files import CSV, DATA, MARKDOWN, PAGE
from poisoncurve.runner.folder import Run

METRICS = ("area", "short_accuracy", "effective_length", "decoy_capture", "coverage", "cost_per_1000")
HEADER = ("rank", "model", "area", "short context", "effective length", "decoy capture", "coverage", "cost per 1,000")
KEY = {
    "rank": "By area. A range is a tie: paired tests, corrected for all pairs of models, cannot narrow it.",
    "area": "Mean accuracy over log size, on the rungs that all ranked models share. "
    "An unanswered trial counts as wrong.",
    "short context": "Accuracy on the shortest shared rung.",
    "effective length": "The last rung before accuracy first falls below 85% of the model's own on the shortest shared "
    "rung. A model that starts low can reach far.",
    "decoy capture": "The share of replies that gave a decoy's value, on the shared rungs.",
    "coverage": "The share of trials that were answered.",
    "cost per 1,000": "US dollars for 1,000 trials on the shared rungs.",
}

_MAX_CURVES = 24
_MAX_BANDS = 4
_MAX_LABEL = 60

Data = Mapping[str, Any]


class Shown(NamedTuple):
    """A cell of the page: its value, its interval, and the number that it sorts by, if any."""

    text: str
    interval: str = ""
    order: float | None = None


def report_paths(runs: Sequence[Run]) -> list[str]:
    """Where each run's report goes in the site."""
    taken: Counter[str] = Counter()
    paths = []
    for run in runs:
        name = re.sub(r"[^a-z0-9.]+", "-", f"{run.summary['study']}-{run.summary['model']['name']}".lower())
        taken[name := name[:120].strip("-.")] += 1
        paths.append(f"reports/{name}{f'_{taken[name]}' if taken[name] > 1 else ''}.html")
    return paths


def files(board: Data, reports: Mapping[str, str]) -> dict[str, bytes]:
    """Every file of the site, by its path. `reports` are the runs' pages, by theirs."""
    with TemporaryDirectory() as scratch:
        parts = [_part(board, number, Path(scratch)) for number in range(1, len(board["tables"]) + 1)]
        drawn = {f"figures/{file.name}": file.read_bytes() for file in Path(scratch).iterdir()}
    script = templates().get_template("sorting.js").render()
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = templates().get_template("leaderboard.html")
    texts = {
        PAGE: page.render(parts=parts, header=HEADER, key=KEY, script=script, digest=digest, version=board["version"]),
        DATA: formats.as_json(board),
        CSV: formats.as_csv(_flat(board)),
        MARKDOWN: _markdown(board),
        **reports,
    }
    return drawn | {path: text.encode() for path, text in texts.items()}


def _part(board: Data, number: int, figure_folder: Path) -> dict[str, Any]:
    """What the page shows of one table."""
    table = board["tables"][number - 1]
    return {
        "title": title(board, number),
        "table": table,
        "caveats": caveats(table),
        "notes": notes(table),
        "rows": [(entry, cells(entry)) for entry in table["entries"]],
        "image": _image(table, f"curves-{number}", figure_folder),
    }


def title(board: Data, number: int) -> str:
    study = board["tables"][number - 1]["study"]
    return f"{number}. {study}" if len(board["tables"]) > 1 else study


def caveats(table: Data) -> list[str]:
    """Each caveat of a table's runs, after the names of the entries that it is about."""
    about: dict[str, list[str]] = {}
    for entry in table["entries"]:
        for sentence in entry["caveats"]:
            about.setdefault(sentence, []).append(entry["name"])
    everyone = len(table["entries"])
    return [
        f"{'All entries' if 1 < len(names) == everyone else '; '.join(names)}: {sentence}"
        for sentence, names in about.items()
    ]


def notes(table: Data) -> list[str]:
    entries, rungs = table["entries"], [wording.level(size) for size in table["rungs"]]
    where = f"the rungs that the models share: {', '.join(rungs)} {table['axis']}" if rungs else "the shared conditions"
    size = f"{wording.count(table['items'], 'item')} in {wording.count(table['clusters'], 'cluster')}"
    found = [f"{size}. The area is over {where}."]
    if left_out := table["left_out"]:
        keys = [key for key in sides.differing([*table["conditions"], *left_out]) if key != table["axis"]]
        places = dict.fromkeys(wording.place(condition, keys) for condition in left_out)
        found.append(f"Left out, as not every model ran them: {sides.listed(places)}.")
    if table["axis"] not in (None, "tokens"):
        found.append(f"The effective length counts {table['axis']}.")
    if any(entry["simulated"] for entry in entries):
        found.append("Entries marked as simulated asked no language model.")
    if len(entries) > 1 and 2.0 ** (1 - table["clusters"]) >= 0.05:
        found.append("There are too few clusters to separate any two models. Raise items.")
    if any(entry["rank"] is None for entry in entries):
        found.append(f"An entry has no rank if under {MIN_COVERAGE:.0%} of its trials on a shared rung have a score.")
    if any(entry["coverage"]["value"] < 1 for entry in entries):
        found.append("A run's report leaves unanswered trials out of its accuracy. In this table they count as wrong.")
    return found + table["notes"]


def cells(entry: Data) -> list[Shown]:
    """An entry under HEADER."""
    first, last = entry["rank"], entry["last_rank"]
    rank = (
        Shown(wording.MISSING)
        if first is None
        else Shown(f"{first}–{last}" if last > first else str(first), "", first + last / 1e4)
    )
    area, short, decoy, coverage = (
        _share(entry[key]) for key in ("area", "short_accuracy", "decoy_capture", "coverage")
    )
    return [rank, Shown(entry["name"]), area, short, _length(entry), decoy, coverage, _dollars(entry)]


def text_table(table: Data) -> Table:
    return Table(
        HEADER, [[f"{cell.text} {cell.interval}".strip() for cell in cells(entry)] for entry in table["entries"]]
    )


def _share(estimate: Data | None) -> Shown:
    if not estimate:
        return Shown(wording.MISSING)
    text, _, interval = wording.share(estimate).partition(" ")
    return Shown(text, interval, estimate["value"])


def _length(entry: Data) -> Shown:
    if not (reach := entry["effective_length"]):
        return Shown(wording.MISSING)
    top = entry["longest_tested"]
    value, low, high = (
        f"≥{wording.level(top)}" if reach[key] is None else wording.level(reach[key])
        for key in ("value", "low", "high")
    )
    return Shown(value, f"[{low}, {high}]", top + 0.5 if reach["value"] is None else reach["value"])


def _dollars(entry: Data) -> Shown:
    if not (cost := entry["cost_per_1000"]):
        return Shown("unpriced" if entry["area"] else wording.MISSING)
    interval = f"[{wording.dollars(cost['low'])}, {wording.dollars(cost['high'])}]" if cost["value"] else ""
    return Shown(wording.dollars(cost["value"]), interval, cost["value"])


def _markdown(board: Data) -> str:
    parts = ["# Leaderboard"]
    for number, table in enumerate(board["tables"], 1):
        lines = zip(text_table(table).rows, table["entries"], strict=True)
        rows: list[list[str | formats.Link]] = [
            [row[0], formats.Link(row[1], entry["report"]), *row[2:]] for row, entry in lines
        ]
        parts += [f"## {formats.escaped(title(board, number))}", formats.markdown_table(HEADER, rows)]
        if caveats(table):
            parts.append("\n".join(f"- {formats.escaped(sentence)}" for sentence in caveats(table)))
        parts += map(formats.escaped, notes(table))
    key = "\n".join(f"- **{name}**: {meaning}" for name, meaning in KEY.items())
    return "\n\n".join([*parts, "Brackets are 95% intervals, and ≥ means beyond the range tested.", key]) + "\n"


def _flat(board: Data) -> list[dict[str, Any]]:
    return [
        {"table": number, "study": table["study"]}
        | {key: entry[key] for key in ("rank", "last_rank", "name", "model", "arm", "simulated")}
        | {
            f"{key}{suffix}": (entry[key] or {}).get(end)
            for key in METRICS
            for end, suffix in (("value", ""), ("low", "_low"), ("high", "_high"))
        }
        | {key: entry[key] for key in ("longest_tested", "run_cost", "report")}
        | {"caveats": " ".join(entry["caveats"])}
        for number, table in enumerate(board["tables"], 1)
        for entry in table["entries"]
    ]


def _image(table: Data, name: str, folder: Path) -> str:
    """Saves the curves, and gives them as a data URL: an empty one if the table has no size to draw along."""
    if not (entries := [entry for entry in table["entries"] if entry["curve"]][:_MAX_CURVES]):
        return ""
    columns = 1 if max(len(entry["name"]) for entry in entries) > 45 else 2
    size = (7.5, 3.8 + 0.2 * -(-len(entries) // columns))
    return figures.render(Plot(name, "", partial(_draw, table, entries, columns), size), folder)


def _draw(table: Data, entries: Sequence[Data], columns: int, figure: Figure) -> None:
    axes = figure.subplots()
    for entry, (line, colour) in zip(entries, cycle(product(("-", "--", ":"), figures.COLOURS)), strict=False):
        sizes, name = [point["n"] for point in entry["curve"]], entry["name"]
        style: dict[str, Any] = {
            "label": name if len(name) <= 2 * _MAX_LABEL else f"{name[:_MAX_LABEL]}…{name[-_MAX_LABEL:]}",
            "color": colour,
            "linestyle": line,
        }
        if len(entries) <= _MAX_BANDS:
            figures.banded(axes, sizes, entry["curve"], **style)
        else:
            axes.plot(sizes, [point["value"] for point in entry["curve"]], marker="o", markersize=3, **style)
    sizes = sorted({point["n"] for entry in entries for point in entry["curve"]})
    if table["rungs"] and len(table["rungs"]) < len(sizes):
        axes.axvspan(table["rungs"][0], table["rungs"][-1], color="#f0f0f0", zorder=0, label="shared rungs")
    figures.size_axis(axes, sizes, table["axis"])
    figures.share_axis(axes)
    figure.legend(loc="outside lower center", ncols=columns)
