"""What the tests of run folders have in common."""

import json
import shutil
import sqlite3
from contextlib import closing

import poisoncurve

QUIET = {"report": False, "progress": False}
SMALL = {"items": 12, "sentences": 6, "decoys": [0, 5]}
SETS = ("--set", "items=12", "--set", "sentences=6", "--set", "decoys=0,5")
THREE = ("study.yaml", "trials.jsonl", "summary.json")


def simulate(folder, model="sim/a", **settings):
    return poisoncurve.run("quick", model, folder, **QUIET | SMALL | settings)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def baseline_of(source, folder):
    folder.mkdir()
    for name in THREE:
        shutil.copy(source / name, folder)
    return folder


def sql(folder, script):
    with closing(sqlite3.connect(folder / "replies.sqlite")) as db:
        db.executescript(script)


def edit_summary(folder, **changes):
    path = folder / "summary.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def as_version_1(folder):
    """Leaves in a store, made with `wording=1`, only what release 0.1 wrote."""
    sql(
        folder,
        """
        UPDATE replies SET reply = json_remove(reply, '$.received', '$.served_model', '$.provider');
        DELETE FROM notes WHERE name = 'wording';
        PRAGMA user_version = 1;
        """,
    )
