"""The commands that set runs against each other."""

from pathlib import Path
from typing import Annotated

import typer

from poisoncurve.cli.options import AsJson, Folder

REGRESSION = 3


def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help="A run's folder.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The run to subtract from it.")],
    out: Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="Where the page goes.")] = Path(
        "comparison"
    ),
    as_json: AsJson = False,
) -> None:
    """Show the paired differences of two runs, overall and by condition."""
    from poisoncurve.reporting import compare as comparing
    from poisoncurve.reporting import formats, terminal

    result = comparing.compare(a, b, out)
    if as_json:
        print(formats.as_json(result), end="")
        return
    terminal.print_lines([comparing.legend(result), ""])
    terminal.print_table(comparing.table(result, brief=True))
    terminal.print_lines(["", *comparing.findings(result), f"Report: {out / comparing.OUTPUT.page}"])


def check(
    folder: Folder,
    baseline: Annotated[Path, typer.Option(metavar="DIR", help="The run that it must not fall behind.")],
    margin: Annotated[float, typer.Option(help="The drop in mean accuracy to rule out.")] = 0.05,
    length_margin: Annotated[
        float | None, typer.Option(help="The drop to rule out at each length. By default three margins.")
    ] = None,
    min_coverage: Annotated[float, typer.Option(help="The least share of trials with a score in both runs.")] = 0.95,
    arm: Annotated[str | None, typer.Option(help="Test one arm. By default all but the controls, together.")] = None,
    partial: Annotated[
        bool, typer.Option("--partial", help="Check a run that has only part of the baseline's trials on that part.")
    ] = False,
    show_text: Annotated[
        bool, typer.Option("--show-text", help="Add some lost questions, gold answers and replies to every output.")
    ] = False,
    markdown: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Append the result as Markdown, as to a job summary."),
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write JUnit XML.")] = None,
    as_json: AsJson = False,
) -> None:
    """Exit with status 3 unless a run is surely within a margin of its baseline, on average and at each length."""
    from poisoncurve.reporting import check as checking
    from poisoncurve.reporting import check_files, terminal
    from poisoncurve.reporting.check_result import LOST_ANSWERS

    check_files.refuse_foreign(markdown, junit)
    result = checking.check(
        folder,
        baseline,
        margin=margin,
        length_margin=length_margin,
        min_coverage=min_coverage,
        arm=arm,
        partial=partial,
        show_text=show_text,
    )
    if as_json:
        print(result.json(), end="")
    else:
        terminal.print_lines([result.title, *result.sentences()])
        if LOST_ANSWERS in result.details:
            terminal.print_lines(["", result.details[LOST_ANSWERS].caption])
            terminal.print_table(result.details[LOST_ANSWERS])
    check_files.write(result, markdown, junit)
    raise typer.Exit(0 if result.passed else REGRESSION)


def analyze(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Tables of scores, or RULER's predictions.")],
    id: Annotated[str | None, typer.Option(metavar="COLUMN", help="Names the question; rows are paired on it.")] = None,
    score: Annotated[str | None, typer.Option(metavar="COLUMN", help="A number, or true or false.")] = None,
    condition: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A setting that varies, such as the length. Repeatable.")
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Groups questions that share a context.")
    ] = None,
    scale: Annotated[float, typer.Option(help="The score of an answer that is fully right.")] = 1.0,
    out: Annotated[Path, typer.Option(metavar="DIR", file_okay=False, help="Where the page goes.")] = Path("analysis"),
    as_json: AsJson = False,
) -> None:
    """Give intervals, paired tests and curves for results made elsewhere."""
    from poisoncurve.reporting import analyze as analyzing
    from poisoncurve.reporting import formats, terminal

    result = analyzing.analyze(
        *files, id=id, score=score, condition=condition or (), cluster=cluster, scale=scale, out=out
    )
    if as_json:
        print(formats.as_json(result), end="")
        return
    terminal.print_table(analyzing.table(result))
    terminal.print_lines(["", *analyzing.findings(result), f"Report: {out / analyzing.OUTPUT.page}"])


COMMANDS = [compare, check, analyze]
