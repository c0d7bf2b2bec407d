"""Tables, sentences and prompts on a terminal."""

from collections.abc import Iterable

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from poisoncurve.records import Request
from poisoncurve.reporting.caveats import caveats
from poisoncurve.reporting.content import Table
from poisoncurve.reporting.wording import place, printable
from poisoncurve.runner.folder import REPORT, Run
from poisoncurve.runner.rebuild import rebuild

_STYLES = {"GOLD": "bold green", "DECOY": "red"}


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def print_table(table: Table) -> None:
    """Columns are never cut or wrapped, whatever the terminal's width."""
    rows = [[printable(value).replace("\n", " ") for value in row] for row in (table.header, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(
            "  ".join(
                value + " " * (width - cell_len(value)) for value, width in zip(row, widths, strict=True)
            ).rstrip()
        )


def print_run(run: Run) -> None:
    from poisoncurve.reporting.sections import accuracy, contrasts, decay

    print_lines([f"{run.summary['study']} on {run.label}, with 95% intervals", ""])
    print_table(accuracy.table(run.summary, brief=True))
    print_lines(["", *decay.findings(run.summary), *contrasts.findings(run.summary), *caveats(run, causes=True)])
    if (run.folder / REPORT).exists():
        print_lines([f"Report: {run.folder / REPORT}"])


def print_trial(run: Run, number: int) -> None:
    """Each of a trial's prompts, and then the reply that was scored."""
    calls, row = rebuild(run, number), run.rows[number]
    where, several = place(row["condition"], row["condition"], row["arm"]), row["calls"] > 1
    print_lines([f"Trial {number} of {run.label}: item {row['item']}, {where}", ""])
    for n, (request, reply) in enumerate(calls, 1):
        print_lines([f"--- Call {n} of {row['calls']} ---", ""] if several else [])
        print_lines([f"System: {request.system}", ""] if request.system else [])
        _print_prompt(request)
        print_lines(["", f"Reply: {reply.text}", ""] if several and reply else [""])
    if len(calls) < row["calls"]:
        print_lines(["The later calls rest on replies that this folder lacks.", ""])
    scored = f"{'Scored' if several else 'Reply'}: {row['reply'] or row['detail']}"
    print_lines([scored, f"Gold: {' | '.join(row['answers'])}", f"Outcome: {row['outcome']}"])


def _print_prompt(request: Request) -> None:
    """The user message, with each gold passage in [GOLD ...] and each decoy in [DECOY ...]."""
    prompt, instance, marked, done = request.prompt, request.instance, Text(), 0
    roles = {decoy.position: "DECOY" for decoy in instance.decoys} if instance else {}
    roles |= dict.fromkeys((instance and instance.gold) or (), "GOLD")
    for position, role in sorted(roles.items()):
        start, end = request.haystack.spans[position] + len(request.head)
        marked.append(printable(prompt[done:start]))
        marked.append(f"[{role} {printable(prompt[start:end])}]", _STYLES[role])
        done = end
    marked.append(printable(prompt[done:]))
    console = Console(soft_wrap=True)
    if console.is_terminal:
        console.print(marked)
    else:
        print(marked.plain)
