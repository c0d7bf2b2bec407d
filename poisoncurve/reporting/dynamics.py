"""The error-dynamics probe as users call it: measure, then write the page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from poisoncurve import DEFAULT_MODEL
from poisoncurve.adapters import Model, open_model
from poisoncurve.errors import InputError
from poisoncurve.probes.dynamics import MAX_CONTEXTS
from poisoncurve.probes.dynamics.run import Dynamics, probe, refuse_arm_settings
from poisoncurve.reporting import dynamics_tables, privacy, terminal
from poisoncurve.reporting.page import write_page
from poisoncurve.reporting.report import write_report
from poisoncurve.reporting.sections.dynamics import content, findings
from poisoncurve.runner.folder import REPORT, SUMMARY, continued, default_folder, discard_report, load
from poisoncurve.study import Study, load_study


def dynamics(
    study: str | Path | Mapping[str, Any] | Study = "selection",
    model: str | Model = DEFAULT_MODEL,
    out: str | Path | None = None,
    *,
    model_options: Mapping[str, Any] | None = None,
    contexts: int = MAX_CONTEXTS,
    failed_only: bool = False,
    report: bool = True,
    progress: bool = True,
    **settings: Any,
) -> Dynamics:
    """Measures what the folder lacks. The arguments are as for `poisoncurve.run`; the study's arms are unused."""
    loaded = load_study(study, settings)
    refuse_arm_settings(loaded, settings)
    if not (model.startswith("hf/") if isinstance(model, str) else hasattr(model, "checkpoint")):
        raise InputError("Error dynamics reads a model's inner states, so it needs a local one: -m hf/ORG/NAME.")
    opened = open_model(model, model_options)
    folder = default_folder(loaded, opened) if out is None else Path(out).expanduser()
    found = probe(continued(loaded, folder), opened, folder, contexts=contexts, failed_only=failed_only, shown=progress)
    if report:
        write(found)
    return found


def write(found: Dynamics) -> Path:
    """The folder's report: that of its run, which has this section, or else the section alone."""
    if (found.folder / SUMMARY).exists():
        return write_report(load(found.folder))
    discard_report(found.folder)
    name = privacy.portable_name(found.summary["model"])
    subtitle = "What each context does to the model's error."
    return write_page(found.folder / REPORT, f"{found.summary['study']} on {name}", subtitle, [content(found)], name)


def print_results(found: Dynamics) -> None:
    summary = found.summary
    terminal.print_lines(
        [f"Error dynamics of {summary['study']} on {summary['model']['name']}, with 95% intervals", ""]
    )
    if found.rows:
        terminal.print_table(dynamics_tables.correlations(summary))
    terminal.print_lines(["", *findings(summary), f"Report: {found.folder / REPORT}"])
