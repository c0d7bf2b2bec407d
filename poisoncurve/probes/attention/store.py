"""A run's attention measurements, in SQLite beside its replies."""

import io
import zlib
from zipfile import BadZipFile

import numpy as np

from poisoncurve.evaluators.attention import Measurement
from poisoncurve.runner.database import Database


class Measurements(Database):
    """Named arrays under a key."""

    file = "attention.sqlite"
    migrations = ("CREATE TABLE measurements (key TEXT PRIMARY KEY, arrays BLOB NOT NULL);",)
    remedy = "Delete it to measure again; the replies are kept."

    def __contains__(self, key: str) -> bool:
        return self.get(key) is not None

    def get(self, key: str) -> Measurement | None:
        """The arrays, or None if they are missing or damaged, so that they are measured again."""
        row = self._query("SELECT arrays FROM measurements WHERE key = ?", key)
        try:
            return dict(np.load(io.BytesIO(row[0]))) if row else None
        except (BadZipFile, EOFError, ValueError, TypeError, zlib.error):
            return None

    def put(self, key: str, arrays: Measurement) -> None:
        np.savez_compressed(packed := io.BytesIO(), allow_pickle=False, **arrays)
        self._query("INSERT OR REPLACE INTO measurements VALUES (?, ?)", key, packed.getvalue())
