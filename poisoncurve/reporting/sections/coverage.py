"""How much of the study was answered, what was skipped, and what sharing haystacks cost in precision."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from poisoncurve.records import UNANSWERED
from poisoncurve.reporting import wording
from poisoncurve.reporting.caveats import caveats
from poisoncurve.reporting.content import Block, Content, Section, Table
from poisoncurve.runner.folder import Run

_CACHE_WRITE, _CACHE_READ = 1.25, 0.1


def build(run: Run) -> Content:
    summary = run.summary
    shared = summary["share"] > 1
    header = ["where", "coverage", "unanswered", "accuracy could be", "clusters", "haystacks"]
    rows = [_row(summary, cell)[: len(header) + shared] for cell in summary["cells"]]
    caption = "The range is the accuracy if every unanswered trial were wrong, and if every one were right."
    blocks: list[Block] = [Table([*header, "design effect"] if shared else header, rows, caption)]
    findings = caveats(run, causes=True)
    if sharing := _sharing(summary):
        blocks.append(sharing[0])
        findings += sharing[1:]
    return Content("Coverage", blocks, findings)


def _row(summary: Mapping[str, Any], cell: Mapping[str, Any]) -> list[str]:
    missing = ", ".join(f"{cell['outcomes'][kind]} {kind}" for kind in UNANSWERED if kind in cell["outcomes"])
    low, high = cell["range"]
    return [
        wording.cell_name(summary, cell),
        f"{int(cell['coverage'] * 1000) / 10:g}%",
        missing or "none",
        f"{low:.2f} to {high:.2f}" if missing else f"{low:.2f}",
        f"{cell['clusters']:,}",
        f"{cell['haystacks']:,}",
        f"{cell['accuracy']['design_effect']:.2f}" if _varies(cell) else wording.MISSING,
    ]


def _varies(cell: Mapping[str, Any]) -> bool:
    return bool(cell["accuracy"]) and 0 < cell["accuracy"]["value"] < 1 and cell["clusters"] > 1


def _sharing(summary: Mapping[str, Any]) -> list[str]:
    """A sentence on the design effect, and a second if it undoes the saving."""
    cells = [c for c in summary["cells"] if c["arm"] == "raw" and _varies(c) and c["haystacks"] < summary["items"]]
    if summary["share"] == 1 or not cells:
        return []
    effect = fmean(cell["accuracy"]["design_effect"] for cell in cells)
    asked = fmean(min(summary["items"], cell["trials"]) / cell["haystacks"] for cell in cells)
    saving = asked / (_CACHE_WRITE + _CACHE_READ * (asked - 1))
    found = [
        f"About {asked:.0f} questions share each haystack, with a mean design effect of {effect:.2f}: the "
        "factor by which that multiplies the variance. The intervals allow for it. At usual cache prices, sharing "
        f"makes a trial {saving:.1f} times cheaper."
    ]
    if effect >= saving:
        found.append(f"Sharing does not pay here: its design effect, {effect:.1f}, outweighs its saving. Use share=1.")
    return found


SECTION = Section(85, build)
