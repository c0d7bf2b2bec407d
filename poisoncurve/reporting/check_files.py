"""Writes a check's Markdown and JUnit files, without spoiling a file that is something else."""

from pathlib import Path

from poisoncurve.errors import InputError
from poisoncurve.reporting.check_result import JUNIT_SUITE, Check
from poisoncurve.runner.folder import REPORT, STUDY, SUMMARY, TRIALS
from poisoncurve.runner.store import Store
from poisoncurve.sources.files import write_text


def refuse_foreign(markdown: Path | None, junit: Path | None) -> None:
    """Raises InputError if writing to these paths, either of which may be None, would lose or damage a file."""
    if markdown and junit and markdown.resolve() == junit.resolve():
        raise InputError(f"--markdown and --junit both name {junit}. Give each a file of its own.")
    if markdown and markdown.name in (STUDY, SUMMARY, TRIALS, REPORT, Store.file) and markdown.exists():
        raise InputError(f"{markdown} is a run's file, which Markdown would damage. Choose another --markdown.")
    if junit and junit.is_file():
        with junit.open("rb") as file:
            start = file.read(1000)
        if start and JUNIT_SUITE.encode() not in start:
            raise InputError(f"{junit} is not a check's earlier output, and would be lost. Choose another --junit.")


def write(result: Check, markdown: Path | None, junit: Path | None) -> None:
    """Appends the result to the Markdown file, and writes the JUnit file anew."""
    if markdown:
        markdown.parent.mkdir(parents=True, exist_ok=True)
        with markdown.open("a", encoding="utf-8") as file:
            file.write(result.markdown() + "\n")
    if junit:
        write_text(junit, result.junit())
