"""The replies of a run: the only part of it that costs anything to make again."""

import json
import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

from poisoncurve.errors import notify
from poisoncurve.records import Reply, Usage
from poisoncurve.runner.database import DamagedFile, Database, log_of
from poisoncurve.runner.salvage import readable_rows
from poisoncurve.sources.files import replacing

_REPLY_KEY = re.compile(r"[0-9a-f]{32}")


class Store(Database):
    """A damaged file is salvaged as it is opened, with a notice unless `quiet` is set."""

    file = "replies.sqlite"
    migrations = (
        """
        CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
        CREATE TABLE replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL) WITHOUT ROWID;
        """,
        # Version 2 dates its replies, and words its prompts anew. A folder that has bought replies keeps its wording.
        """
        INSERT INTO notes SELECT 'wording', '1'
        WHERE EXISTS (SELECT 1 FROM replies) OR EXISTS (SELECT 1 FROM notes WHERE name = 'pending');
        """,
    )
    remedy = "Run the same command again, which saves the replies that can be read."

    def __init__(self, folder: Path, write: bool = True, quiet: bool = False) -> None:
        self._quiet = quiet
        super().__init__(folder, write)

    def __len__(self) -> int:
        return self._query("SELECT count(*) FROM replies")[0]

    def get(self, key: str) -> Reply | None:
        row = self._query("SELECT reply FROM replies WHERE key = ?", key)
        return _as_reply(row[0]) if row else None

    def put(self, key: str, reply: Reply) -> None:
        fields = vars(reply) | {"usage": reply.usage._asdict()}
        self._query("INSERT OR REPLACE INTO replies VALUES (?, ?)", key, json.dumps(fields))

    def remove(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._query("DELETE FROM replies WHERE key = ?", key)

    def replies(self) -> Iterator[Reply]:
        """Every stored reply, one at a time."""
        for (stored,) in self._rows("SELECT reply FROM replies"):
            reply = _as_reply(stored)
            if reply is None:
                raise DamagedFile(f"A reply in {self.path} is damaged. {self.remedy}")
            yield reply

    def note(self, name: str) -> Any:
        """The JSON value kept under `name`, or None."""
        row = self._query("SELECT value FROM notes WHERE name = ?", name)
        return json.loads(row[0]) if row else None

    def set_note(self, name: str, value: Any) -> None:
        self._query("INSERT OR REPLACE INTO notes VALUES (?, ?)", name, json.dumps(value))

    def _open(self, file: Path) -> None:
        try:
            self._connect(file)
            self._verify()
        except DamagedFile:
            self._db.close()
            aside = self._salvage(file)
            self._connect(file)
            if not self._quiet:
                notify(self._on_salvage(aside))

    def _verify(self) -> None:
        """Finds any damage now. Found halfway through a run, it would stop the run."""
        pages_are_sound = self._query("PRAGMA integrity_check(1)")[0] == "ok"
        if not (pages_are_sound and all(_is_json(value) for (value,) in self._rows("SELECT value FROM notes"))):
            raise DamagedFile
        for _ in self.replies():
            pass

    def _salvage(self, file: Path) -> Path:
        """Puts a new file, with the rows that can be read, in the damaged one's place. Gives where that one went."""
        names = (file.with_name(f"{file.name}.damaged-{number}") for number in count(1))
        aside = next(name for name in names if not name.exists())
        with replacing(file) as draft:
            with self._guarded(), closing(sqlite3.connect(draft)) as db, db:
                db.executescript(f"{''.join(self.migrations)} PRAGMA user_version = {len(self.migrations)};")
                _copy_readable(file, db)
            if log_of(file).exists():
                log_of(file).rename(log_of(aside))
            file.resolve().rename(aside)
        return aside

    def _on_salvage(self, aside: Path) -> str:
        if self._write:
            return (
                f"{self.path} was damaged. {len(self):,} replies were saved from it, and only the rest is asked again. "
                f"The damaged file is kept as {aside.name}."
            )
        return f"{self.path} is damaged. {len(self):,} replies can be read, and the next run will save them."


def _copy_readable(damaged: Path, db: sqlite3.Connection) -> None:
    """Marks the new file with the note `salvaged`, since it may lack replies that the folder's results rest on."""
    from_version_1 = False
    for key, value in readable_rows(damaged):
        if _as_reply(value):
            db.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", (key, value))
            from_version_1 |= "received" not in json.loads(value)
        elif _is_json(value) and not _REPLY_KEY.fullmatch(key):
            db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (key, value))
    if from_version_1:
        db.execute("INSERT OR IGNORE INTO notes VALUES ('wording', '1')")
    db.execute("INSERT OR REPLACE INTO notes VALUES ('salvaged', 'true')")


def _as_reply(stored: Any) -> Reply | None:
    """The reply in a row, or None if the row is damaged."""
    try:
        fields = json.loads(stored)
        reply = Reply(**fields | {"usage": Usage(**fields["usage"])})
        sum(reply.usage, reply.cost or 0)  # fails unless all are numbers
    except (ValueError, TypeError, KeyError, RecursionError):
        return None
    return reply if isinstance(reply.text, str) and isinstance(reply.detail, str) else None


def _is_json(stored: Any) -> bool:
    try:
        json.loads(stored)
    except (ValueError, TypeError, RecursionError):
        return False
    return True
