"""Which files in a folder an earlier leaderboard wrote. Only those may be replaced or removed."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from poisoncurve.errors import InputError
from poisoncurve.sources.files import replacing

PAGE, DATA, CSV, MARKDOWN = "index.html", "leaderboard.json", "leaderboard.csv", "leaderboard.md"
TOP_FILES = (DATA, PAGE, CSV, MARKDOWN)

_REPORT = re.compile(r"reports/[\w.+-]+\.html")
# What a file of ours always holds. Without it, someone has put a file of their own in its place.
_SIGNATURES = {
    ".html": b"Made by poisoncurve",
    ".csv": b"table,study,rank,last_rank,",
    ".md": b"Brackets are 95% intervals",
}


def refuse_foreign(out: Path, paths: Iterable[str]) -> None:
    """Raises InputError if writing `paths` under `out` would overwrite anything that no leaderboard wrote."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give --out a folder.")
    earlier = _earlier_files(out)
    for path in paths:
        file = out / path
        if path not in earlier and (file.exists() or file.is_symlink()):
            raise InputError(
                f"{out} has a file, {path}, that no leaderboard wrote, and would lose it. Choose another --out."
            )
        if file.parent.is_file():
            raise InputError(f"{file.parent} is a file, and the site needs a folder there. Choose another --out.")


def replace_site(out: Path, files: Mapping[str, bytes]) -> None:
    """Puts `files`, by their paths, in place of the leaderboard that is in `out`.

    The earlier files go first, as they may show a model that was taken off the board, or text that is now private.
    leaderboard.json names the other files, so it comes before them: a site that was cut short is still known as ours.
    """
    refuse_foreign(out, files)
    for path in _earlier_files(out) - {DATA}:
        (out / path).unlink()
    for path in sorted(files, key=lambda path: path != DATA):
        with replacing(out / path) as draft:
            draft.write_bytes(files[path])


def _earlier_files(out: Path) -> set[str]:
    named = list(TOP_FILES)
    try:
        board = json.loads((out / DATA).read_bytes())
        if not {"format", "version"} <= board.keys():
            return set()
        for number, table in enumerate(board["tables"], 1):
            named += [entry["report"] for entry in table["entries"] if _REPORT.fullmatch(entry["report"])]
            if any(entry["curve"] for entry in table["entries"]):
                named += [f"figures/curves-{number}.{suffix}" for suffix in ("svg", "png")]
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return set()
    return {path for path in named if _is_ours(out / path)}


def _is_ours(file: Path) -> bool:
    return file.is_file() and not file.is_symlink() and _SIGNATURES.get(file.suffix, b"") in file.read_bytes()
