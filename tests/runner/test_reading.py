"""Commands that only read leave a folder as it is, and read what earlier releases wrote."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

import poisoncurve
from poisoncurve.records import Reply, Usage
from poisoncurve.retrieval import register_scorer, registry
from poisoncurve.runner.store import Store
from tests.runner.folders import as_version_1, contents, simulate

VERSION_1 = """
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO notes VALUES ('owner', '["openai/m", "http://localhost:8000/v1"]'), ('pending', '{"b1": {"keys": []}}');
INSERT INTO replies VALUES ('7eb0c96e768ac195634b8fe4c9eaf962', '{"text": "46\\u00e905", "stop": "length",
"usage": {"input": 643, "cache_read": 5, "cache_write": 6, "output": 1, "reasoning": 0}, "detail": "", "cost": 0.5,
"sent": {"temperature": 0}}');
PRAGMA user_version = 1;
PRAGMA journal_mode = WAL;
"""

# Root may write anywhere, so the reader gives that up. It first reads a copy, which loads all that it needs.
READER = """
import os, sys
from poisoncurve.cli import main

def read(folder):
    plan = "plan {0}/study.yaml -m sim/a --out {0} --json"
    for command in ("show {0}", "show {0} 1", plan, "check {0} --baseline other"):
        try:
            main(command.format(folder).split())
        except SystemExit as end:
            assert end.code in (0, 3), command

read("copy")
if os.getuid() == 0:
    os.setuid(65534)
assert not os.access("locked", os.W_OK)
print("LOCKED")
read("locked")
"""


@pytest.mark.parametrize("write", [False, True])
def test_a_store_of_release_0_1_reads_whole_and_only_a_writer_migrates_it(tmp_path, write):
    with closing(sqlite3.connect(tmp_path / Store.file)) as db:
        db.executescript(VERSION_1)
    before = contents(tmp_path)
    with Store(tmp_path, write=write) as store:
        reply = Reply("46é05", "length", Usage(643, 5, 6, 1, 0), "", 0.5, {"temperature": 0})
        assert store.get("7eb0c96e768ac195634b8fe4c9eaf962") == reply
        assert store.note("owner") == ["openai/m", "http://localhost:8000/v1"]
        assert (store.note("pending"), store.note("wording")) == ({"b1": {"keys": []}}, 1)
    assert (contents(tmp_path) == before) is not write
    with closing(sqlite3.connect(tmp_path / Store.file)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2 if write else 1,)


def test_a_reader_sees_the_replies_that_a_killed_run_left_in_the_log(tmp_path):
    killed = tmp_path / "killed"
    killed.mkdir()
    with Store(tmp_path) as store:
        store.put("a", Reply("4605"))
        for name in (Store.file, f"{Store.file}-wal"):
            shutil.copy(tmp_path / name, killed)
    before = contents(killed)
    with Store(killed, write=False) as store:
        assert store.get("a") == Reply("4605")
    assert contents(killed) == before


def test_a_read_only_folder_is_shown_planned_and_checked():
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        root.chmod(0o755)
        as_version_1(simulate(root / "locked", wording=1).folder)
        simulate(root / "other", "sim/b", wording=1)
        shutil.copytree(root / "locked", root / "copy")
        before = contents(root)
        for path in [*(root / "locked").iterdir(), root / "locked"]:
            path.chmod(0o555)
        environment = os.environ | {"PYTHONPATH": str(Path(poisoncurve.__file__).parents[1])}
        ended = subprocess.run(
            [sys.executable, "-c", READER], cwd=root, env=environment, capture_output=True, text=True
        )
        assert ended.returncode == 0, ended.stderr
        writable, locked = ended.stdout.split("LOCKED\n")
        assert locked == writable.replace("copy", "locked") and '"stored": 24' in locked
        assert contents(root) == before


def test_a_runs_study_loads_without_its_scorer_or_its_arms_keys(cli, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    register_scorer("longest", lambda question, texts: [len(text) for text in texts])
    simulate("r", arms="raw,longest:2")
    registry._registered.clear()
    with Path("r/study.yaml").open("a") as file:
        file.write("key_of_a_package: 3\n")
    study = poisoncurve.load("r").study
    assert study.design.arms == ("raw", "longest:2") and study.resolved()["key_of_a_package"] == "3"
    assert study.build_arm("raw").calls == 1
    assert json.dumps(study.task.conditions) == json.dumps(simulate("s").study.task.conditions)
    assert cli("run", "r/study.yaml", "-m", "sim/a").status == 2
