"""The commands that show studies, instances and finished runs."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from poisoncurve.cli.options import Folder, Sets, StudyName, assignments
from poisoncurve.errors import notify


def studies(name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A study to print.")] = None) -> None:
    """List the built-in studies, or print one as YAML to copy and edit."""
    from poisoncurve.study import built_in, read_study, template

    if name:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a study file is UTF-8, whatever the locale
            sys.stdout.reconfigure(encoding="utf-8")
        print(template(name), end="")
        return
    for known in built_in():
        print(f"{known:20}{read_study(known)['description']}")


def generate(
    study: StudyName,
    out: Annotated[Path, typer.Option("--out", metavar="FILE.jsonl", dir_okay=False, help="The file to write.")],
    sets: Sets = None,
) -> None:
    """Write a study's instances as JSON lines. No model is asked."""
    from poisoncurve.runner.instances import write_instances
    from poisoncurve.study import load_study

    loaded = load_study(study, assignments(sets))
    count = write_instances(loaded, out.expanduser())
    typer.echo(f"Wrote {count:,} instances to {out}", err=True)
    if loaded.design.arms != ("raw",) or loaded.design.repeats > 1:
        typer.echo("Each is written once and whole: arms and repeats apply only in a run.", err=True)


def show(
    folder: Folder,
    trial: Annotated[
        int | None, typer.Argument(metavar="[TRIAL]", help="A line of trials.jsonl, counted from 0.")
    ] = None,
) -> None:
    """Print a run's results, or one trial's prompt with the gold and the decoys marked."""
    from poisoncurve.reporting import terminal
    from poisoncurve.runner.folder import load

    if trial is None:
        terminal.print_run(load(folder))
    else:
        terminal.print_trial(load(folder), trial)


def report(folder: Folder) -> None:
    """Write a run's report.html and figures again."""
    from poisoncurve.probes.dynamics.run import load as load_dynamics
    from poisoncurve.reporting import dynamics
    from poisoncurve.reporting.report import write_report
    from poisoncurve.runner import earlier
    from poisoncurve.runner.folder import REPORT, SUMMARY, load
    from poisoncurve.runner.rescore import rescored

    folder = folder.expanduser()
    probed = None if (folder / SUMMARY).exists() else load_dynamics(folder)
    if probed:  # that probe alone can fill a folder without a run
        print(f"Report: {dynamics.write(probed)}")
        return
    (run,) = rescored([load(folder)])
    if (run.partial or run.summary.get("rescored")) and (folder / REPORT).is_file():
        cause = "can be read only in part" if run.partial else "was scored again"
        notify(f"The run {cause}. Its earlier report is kept in {earlier.keep(folder, [REPORT])}.")
    print(f"Report: {write_report(run)}")


COMMANDS = [studies, generate, show, report]
