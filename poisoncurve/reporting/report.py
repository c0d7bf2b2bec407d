"""A run's report.html."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from poisoncurve import plugins
from poisoncurve.reporting import wording
from poisoncurve.reporting.content import Content, Section
from poisoncurve.reporting.page import render_page
from poisoncurve.reporting.redaction import is_redacted, portable
from poisoncurve.runner.folder import FIGURES, REPORT, Run, discard_report
from poisoncurve.runner.rescore import rescored
from poisoncurve.sources.files import write_text

_MAX_LEVELS = 13
_REDACTED = "This copy has the run's numbers, without its questions, replies, prompts, paths and endpoint."


def contents(run: Run) -> list[Content]:
    """What each section has to say of the run, in their order."""
    sections = plugins.discover("poisoncurve.reporting.sections", "SECTION")
    built = [_built(name, sections[name], run) for name in sorted(sections, key=lambda name: sections[name].order)]
    return [content for content in built if content]


def _built(name: str, section: Section, run: Run) -> Content | None:
    try:
        return section.build(run)
    except Exception:  # an outside package's section may need the text or the files that a redacted run lacks
        if not is_redacted(run):
            raise
        return Content(name, [], [f"The section {name} is left out: it cannot be drawn from a redacted run."])


def render(run: Run, figures: Path | None = None) -> str:
    """The report as one HTML page, which names files without their paths. Its figures are also saved in `figures`."""
    if not is_redacted(run):
        run = portable(rescored([run])[0])
    title = f"{run.summary['study']} on {run.label}"
    sentences = [run.summary["description"], f"As run here: {_design(run.summary)}."]
    if is_redacted(run):
        sentences.append(_REDACTED)
    return render_page(title, " ".join(sentences).strip(), contents(run), run.label, figures)


def _design(summary: Mapping[str, Any]) -> str:
    """What was really run, since `--set` may have changed the sizes that a description names."""
    fixed = {key: [level] for cell in summary["cells"][:1] for key, level in cell["condition"].items()}
    parts = [wording.count(summary["items"], "item")]
    for key, levels in (fixed | summary["axes"]).items():
        shown = levels if len(levels) <= _MAX_LEVELS else [levels[0], "…", levels[-1]]
        parts.append(f"{key} {' / '.join(map(wording.level, shown))}")
    return "; ".join(parts)


def write_report(run: Run) -> Path:
    discard_report(run.folder)
    write_text(run.folder / REPORT, render(run, run.folder / FIGURES))
    return run.folder / REPORT
