"""Reads users' files, fetches public ones once, and writes results without ever leaving half a file."""

import codecs
import gzip
import os
import re
import shutil
import urllib.request
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path

from platformdirs import user_cache_path

from poisoncurve.errors import InputError, brief

MAX_BYTES = 1_000_000_000
TEXT_SUFFIXES = (".txt", ".md", ".markdown")
GUTENBERG = "https://www.gutenberg.org/cache/epub/{0}/pg{0}.txt"

_BOOK_START = re.compile(r"^\*+ ?START OF (?:THE|THIS) PROJECT GUTENBERG.*", re.M | re.I)
_BOOK_END = re.compile(r"^(?:\*+ ?)?END OF (?:THE |THIS )?PROJECT GUTENBERG", re.M | re.I)


def read_text(path: str | Path) -> str:
    """A UTF-8 file, plain or gzipped, without its byte-order mark and with Unix line ends."""
    path = Path(path).expanduser()
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            text = "" if path.stat().st_size > MAX_BYTES else file.read(MAX_BYTES + 1)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}. Check the path.") from None
    if max(path.stat().st_size, len(text)) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 10**6:,} MB. Use a part of it.")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: it holds NUL bytes. Save it as UTF-8.")
    return text


def read_lines(path: Path) -> Iterator[bytes]:
    """The lines that are not blank, one at a time, so a file may have any size. A byte-order mark is dropped."""
    try:
        with path.open("rb") as file:
            for line in file:
                if not line.isspace():
                    yield line.removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from None


def read_documents(source: str) -> Iterator[tuple[str, str]]:
    """(name, text) of a file, of each text file under a folder, or of `gutenberg:ID`, less any Gutenberg licence."""
    if book := re.fullmatch(r"gutenberg:(\d+)", source):
        root = fetch(GUTENBERG.format(book[1]), f"gutenberg-{book[1]}.txt")
    else:
        root = Path(source).expanduser()
    paths = [root]
    if root.is_dir():
        inside = (path.relative_to(root) for path in root.rglob("*") if path.suffix.lower() in TEXT_SUFFIXES)
        visible = sorted(path.parts for path in inside if not any(part.startswith(".") for part in path.parts))
        if not (paths := [path for parts in visible if (path := root.joinpath(*parts)).is_file()]):
            raise InputError(f"{root} has no {', '.join(TEXT_SUFFIXES)} file.")
        if sum(path.stat().st_size for path in paths) > MAX_BYTES:
            raise InputError(f"{root} is over the limit of {MAX_BYTES // 10**6:,} MB of text. Use a part of it.")
    for path in paths:
        text = read_text(path)
        start, end = _BOOK_START.search(text), _BOOK_END.search(text)
        yield path.stem, text[start.end() if start else 0 : end.start() if end else None]


def cache_folder() -> Path:
    return Path(os.environ.get("POISONCURVE_CACHE") or user_cache_path("poisoncurve"))


def fetch(url: str, name: str) -> Path:
    """The file at `url`, downloaded on first use and kept in the cache under `name`."""
    path = cache_folder() / name
    if not path.exists():
        try:
            with urllib.request.urlopen(url, timeout=60) as response, replacing(path) as draft:
                with draft.open("wb") as file:
                    shutil.copyfileobj(response, file)
                if response.length:
                    raise OSError("the download was cut short")
        except (OSError, HTTPException) as error:
            raise InputError(
                f"Could not download {url} ({brief(error)}). Download it yourself and pass --set data=PATH."
            ) from None
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only once it is whole."""
    if path.exists() and not path.is_file():  # a pipe or a device is written to, never replaced
        yield path
        return
    path = path.resolve()  # through a link, which stays one
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")
