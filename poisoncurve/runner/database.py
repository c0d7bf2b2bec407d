"""An SQLite file in a run's folder: its opening, its versions, and its failures as messages."""

import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Self

from poisoncurve.errors import InputError, RunError

_COPY_ATTEMPTS = 3


class DamagedFile(InputError):
    """SQLite cannot read the file, or a row is not what was written."""


def log_of(path: Path) -> Path:
    """The write-ahead log. After a kill it holds the latest rows."""
    return path.with_name(f"{path.name}-wal")


class Database:
    """Each write is committed at once.

    With `write=False` the folder is left as it is, and may be read-only. A missing file then reads as empty.
    """

    file: ClassVar[str]
    migrations: ClassVar[Sequence[str]]
    """Script n takes a file from version n to n + 1. A released script never changes."""
    remedy: ClassVar[str]
    """What to do about a damaged file."""

    def __init__(self, folder: Path, write: bool = True) -> None:
        self.path = folder / self.file
        self._write = write
        with ExitStack() as self._resources:
            if write:
                self._open(self.path)
            elif self.path.exists():
                self._open(self._private_copy())
            else:
                self._connect(":memory:")
            self._resources = self._resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def _open(self, file: Path) -> None:
        """Opens the folder's file, or a reader's copy of it."""
        self._connect(file)

    def _connect(self, file: Path | str) -> None:
        with self._guarded():
            self._db = sqlite3.connect(file, isolation_level=None)
            self._resources.callback(self._db.close)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > len(self.migrations):
                raise InputError(f"{self.path} was written by a later poisoncurve. Upgrade to open it.")
            if self._write:
                self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            for number, script in enumerate(self.migrations[version:], version + 1):
                self._db.executescript(f"BEGIN; {script} PRAGMA user_version = {number}; COMMIT;")

    def _private_copy(self) -> Path:
        """SQLite cannot read a write-ahead log without writing beside it, and an older file has to be migrated."""
        try:
            copy = Path(self._resources.enter_context(TemporaryDirectory(prefix="poisoncurve-")), self.file)
            for _ in range(_COPY_ATTEMPTS):
                before = self.path.stat().st_mtime_ns
                shutil.copyfile(self.path, copy)
                log_of(copy).unlink(missing_ok=True)
                with suppress(FileNotFoundError):
                    shutil.copyfile(log_of(self.path), log_of(copy))
                # A run in progress may have moved its log into the file meanwhile.
                if self.path.stat().st_mtime_ns == before:
                    break
        except OSError as error:
            raise RunError(f"Cannot read {self.path} through a temporary copy: {error}.") from None
        return copy

    def _query(self, sql: str, *parameters: str | bytes) -> Any:
        """The first row, or None."""
        with self._guarded():
            return self._db.execute(sql, parameters).fetchone()

    def _rows(self, sql: str) -> Iterator[Any]:
        with self._guarded():
            yield from self._db.execute(sql)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            # SQLITE_ERROR is a missing table or column, and an error with no code is text that is not UTF-8.
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
            if isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
                raise RunError(
                    f"Cannot use {self.path}: {error}. Stored replies are kept: check the disk's free space and the "
                    "folder's permissions, and run again."
                ) from None
            if isinstance(error, sqlite3.ProgrammingError):
                raise
            raise DamagedFile(f"{self.path} is damaged ({str(error)[:80]}). {self.remedy}") from None
