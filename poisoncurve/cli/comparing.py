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
    terminal.print_lines(["", *comparing.findings(result), f"Report: {out / comparing.PAGE}"])


def check(
    folder: Folder,
    baseline: Annotated[Path, typer.Option(metavar="DIR", help="The run that it must not fall behind.")],
    margin: Annotated[float, typer.Option(help="The drop in accuracy to rule out.")] = 0.05,
    min_coverage: Annotated[float, typer.Option(help="The least share of trials with a score in both runs.")] = 0.95,
    arm: Annotated[str | None, typer.Option(help="Test one arm. By default all but the controls, together.")] = None,
    markdown: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Append the result as Markdown, as to a job summary."),
    ] = None,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Write JUnit XML.")] = None,
    as_json: AsJson = False,
) -> None:
    """Exit with status 3 unless a run is surely within a margin of its baseline."""
    from poisoncurve.reporting import check as checking
    from poisoncurve.reporting import terminal
    from poisoncurve.sources.files import write_text

    result = checking.check(folder, baseline, margin=margin, min_coverage=min_coverage, arm=arm)
    if as_json:
        print(result.json(), end="")
    else:
        terminal.print_lines([result.title, *result.sentences()])
    if markdown:
        markdown.parent.mkdir(parents=True, exist_ok=True)
        with markdown.open("a", encoding="utf-8") as file:
            file.write(result.markdown() + "\n")
    if junit:
        write_text(junit, result.junit())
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
    terminal.print_lines(["", *analyzing.findings(result), f"Report: {out / analyzing.PAGE}"])


COMMANDS = [compare, check, analyze]
