"""The replies of a run: the only part of it that costs anything to make again."""

import json
from typing import Any

from poisoncurve.records import Reply, Usage
from poisoncurve.runner.database import Database


class Store(Database):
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
    remedy = "Restore it, or choose another --out."

    def __len__(self) -> int:
        return self._query("SELECT count(*) FROM replies")[0]

    def get(self, key: str) -> Reply | None:
        if not (row := self._query("SELECT reply FROM replies WHERE key = ?", key)):
            return None
        fields = json.loads(row[0])
        return Reply(**fields | {"usage": Usage(**fields["usage"])})

    def put(self, key: str, reply: Reply) -> None:
        fields = vars(reply) | {"usage": reply.usage._asdict()}
        self._query("INSERT OR REPLACE INTO replies VALUES (?, ?)", key, json.dumps(fields))

    def note(self, name: str) -> Any:
        """The JSON value kept under `name`, or None."""
        row = self._query("SELECT value FROM notes WHERE name = ?", name)
        return json.loads(row[0]) if row else None

    def set_note(self, name: str, value: Any) -> None:
        self._query("INSERT OR REPLACE INTO notes VALUES (?, ?)", name, json.dumps(value))
