"""The command that writes a site to publish."""

from pathlib import Path
from typing import Annotated

import typer


def leaderboard(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="The runs' folders.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the site goes.")],
) -> None:
    """Rank runs, and write a static site with Markdown, CSV and JSON."""
    from poisoncurve.reporting import leaderboard as ranking
    from poisoncurve.reporting import site, terminal

    board = ranking.leaderboard(folders, out)
    for number, table in enumerate(board["tables"], 1):
        terminal.print_lines([f"{site.title(board, number)}, with 95% intervals", ""])
        terminal.print_table(site.text_table(table))
        terminal.print_lines(["", *site.notes(table), ""])
    terminal.print_lines([f"Site: {out / site.PAGE}"])


COMMANDS = [leaderboard]
