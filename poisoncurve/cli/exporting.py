"""The command that writes RULER's files."""

from pathlib import Path
from typing import Annotated

import typer

from poisoncurve.cli.options import Sets, assignments
from poisoncurve.errors import InputError, RunError, notify


def export(
    source: Annotated[str, typer.Argument(metavar="STUDY|DIR", help="A ruler study, or the folder of a run of one.")],
    out: Annotated[Path, typer.Option("--out", metavar="DIR", file_okay=False, help="The folder to write under.")],
    sets: Sets = None,
    arm: Annotated[str | None, typer.Option(help="The arm of a run to export. By default its first.")] = None,
) -> None:
    """Write a study's prompts, or a run's predictions, in RULER's folders and JSON lines."""
    from poisoncurve.reporting.caveats import caveats
    from poisoncurve.runner.export import export_instances, export_predictions, write_caveats
    from poisoncurve.runner.exported import refuse_to_replace_predictions, refuse_to_replace_prompts
    from poisoncurve.runner.folder import STUDY, load
    from poisoncurve.study import built_in, load_study

    if (Path(source) / STUDY).is_file() or (Path(source).is_dir() and source not in built_in()):
        if sets:
            raise InputError("--set changes a study, not a finished run. Leave it out.")
        run = load(Path(source))
        arm = arm or run.study.design.arms[0]
        refuse_to_replace_predictions(run, out, arm)
        count = export_predictions(run, out, arm)
        failed = sum(row["arm"] == arm for row in run.rows) - count
        left_out = f"; {failed:,} failed calls left out" if failed else ""
        typer.echo(f"Wrote {count:,} predictions under {out}{left_out}", err=True)
        sentences = caveats(run)
        for sentence in sentences:
            typer.echo(sentence, err=True)
        write_caveats(out, sentences)
        if run.partial:
            raise RunError(run.summary["stopped"])
    else:
        settings = assignments(sets)
        if arm and "arms" in settings:
            raise InputError("--arm and --set arms both choose the arm. Give one of the two.")
        study = load_study(source, settings | ({"arms": arm} if arm else {}))
        if len(study.design.arms) > 1:
            notify(f"Only the first arm, {study.design.arms[0]}, is exported. --arm chooses another.")
        refuse_to_replace_prompts(study, out)
        typer.echo(f"Wrote {export_instances(study, out):,} prompts under {out}", err=True)


COMMANDS = [export]
