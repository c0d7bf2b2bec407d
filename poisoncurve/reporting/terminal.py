"""Tables, sentences and prompts on a terminal."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from poisoncurve.errors import InputError
from poisoncurve.records import Reply, Request
from poisoncurve.reporting.caveats import caveats
from poisoncurve.reporting.content import Table
from poisoncurve.reporting.wording import place, printable
from poisoncurve.runner.folder import REPORT, Run
from poisoncurve.runner.rebuild import rebuild
from poisoncurve.runner.rescore import rescored

_STYLES = {"GOLD": "bold green", "DECOY": "red"}
_PURPOSES = {"task": "", "retry": ": the same again, with more room", "follow-up": ": the follow-up"}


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
    from poisoncurve.reporting.sections import accuracy, contrasts, decay, judging

    (run,) = rescored([run])
    print_lines([f"{run.summary['study']} on {run.label}, with 95% intervals", ""])
    print_table(accuracy.table(run.summary, brief=True))
    print_lines(["", *decay.findings(run.summary), *contrasts.findings(run.summary), *caveats(run, causes=True)])
    print_lines(judging.findings(run))
    if (run.folder / REPORT).exists():
        print_lines([f"Report: {run.folder / REPORT}"])


def print_trial(run: Run, number: int) -> None:
    """Each of a trial's prompts, and then the reply that was scored."""
    if not 0 <= number < len(run.rows):
        raise InputError(f"There is no trial {number}: this run has trials 0 to {len(run.rows) - 1}.")
    row = rescored([run])[0].rows[number]
    where = place(row["condition"], row["condition"], row["arm"])
    print_lines([f"Trial {number} of {run.label}: item {row['item']}, {where}", ""])
    try:
        _print_calls(rebuild(run, number), row["calls"])
    except InputError as error:
        print_lines([f"Its prompt cannot be rebuilt. {error}", "", f"Question: {row['question']}"])
    print_lines([f"{'Scored' if row['calls'] > 1 else 'Reply'}: {row['reply'] or row['detail']}"])
    if row.get("follow_up") is not None:
        print_lines([f"Asked for its final answer: {row['follow_up']}"])
    print_lines([f"Gold: {' | '.join(row['answers'])}", f"Outcome: {row['outcome']}"])


def _print_calls(calls: Sequence[tuple[Request, Reply | None]], made: int) -> None:
    """A trial with one call shows only its prompt here."""
    for number, (request, reply) in enumerate(calls, 1):
        if made > 1:
            print_lines([f"--- Call {number} of {made}{_PURPOSES[request.purpose]} ---", ""])
        if request.system:
            print_lines([f"System: {request.system}", ""])
        _print_prompt(request)
        print_lines(["", f"Reply: {reply.text}", ""] if made > 1 and reply else [""])
    if len(calls) < made:
        print_lines(["The later calls rest on replies that this folder lacks.", ""])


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
