"""The commands that write what is to be published."""

import os
from pathlib import Path
from typing import Annotated

import typer

from poisoncurve.cli.options import Folder

_MAX_WORKERS = 4
"""Each worker holds a whole run in memory."""
_RUNS_PER_WORKER = 2


def leaderboard(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="The runs' folders.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the site goes.")],
    show_text: Annotated[
        bool,
        typer.Option(
            "--show-text",
            help="Also publish questions, replies, prompts, paths and endpoints, unless the data set forbids it.",
        ),
    ] = False,
) -> None:
    """Rank runs, and write a static site with Markdown, CSV and JSON."""
    from poisoncurve.reporting import leaderboard as ranking
    from poisoncurve.reporting import site, site_files, terminal

    workers = min(os.cpu_count() or 1, _MAX_WORKERS, len(folders) // _RUNS_PER_WORKER)
    board = ranking.leaderboard(folders, out, show_text=show_text, workers=workers)
    for number, table in enumerate(board["tables"], 1):
        terminal.print_lines([f"{site.title(board, number)}, with 95% intervals", ""])
        terminal.print_table(site.text_table(table))
        terminal.print_lines(["", *site.caveats(table), *site.notes(table), ""])
    terminal.print_lines([f"Site: {out / site_files.PAGE}"])


def redact(folder: Folder, out: Annotated[Path, typer.Option(metavar="DIR", help="Where the copy goes.")]) -> None:
    """Copy a run's numbers without its questions, replies, prompts, paths and endpoint, for a leaderboard elsewhere."""
    from poisoncurve.reporting import redaction, terminal

    copy = redaction.redact(folder, out)
    terminal.print_lines([f"Redacted copy: {copy.folder}"])


COMMANDS = [leaderboard, redact]
