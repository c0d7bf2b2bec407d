"""5,000 calls, 30% of them failing, and the process killed three times."""

import hashlib
import json
import random
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

from benchmarks.service import serve
from poisoncurve import load
from poisoncurve.records import digest

CALLS = 5000
FAULTS = ["throttled", "overloaded", "server error", "error in 200", "page in 200"]
FAULTS += ["error in stream", "stream ends early", "connection drops"]
RUN = """
import sys, poisoncurve
from poisoncurve.adapters.hosted import throttle
throttle.FIRST_WAIT = 0.001
poisoncurve.run("quick", "openai/stand-in", "run", base_url=sys.argv[1], concurrency=int(sys.argv[2]),
                model_options={"retries": 15}, items=2500, share=10, sentences=12, decoys=[9, 10],
                max_output_tokens=48, report=False)
"""


def key(call):
    return digest(hashlib.sha256(f"{call.system}\0{call.prompt}".encode()).hexdigest()[:32], 48, 0, {})


def stored(folder):
    with closing(sqlite3.connect(folder / "replies.sqlite")) as db:
        return dict(db.execute("SELECT key, reply FROM replies"))


def test_every_trial_once_and_no_stored_reply_bought_twice(tmp_path):
    draw, kept, sent = random.Random(0), {}, 0
    with serve(fault=lambda call: draw.choice(FAULTS) if draw.random() < 0.3 else None) as service:
        for concurrency, kill_at in ((32, 1400), (8, 3600), (64, 5600), (16, None)):
            service.calls = []
            child = subprocess.Popen([sys.executable, "-c", RUN, service.url, str(concurrency)], cwd=tmp_path)
            while kill_at and sent + len(service.calls) < kill_at and child.poll() is None:
                time.sleep(0.005)
            if kill_at:
                child.kill()
            assert child.wait() == (-signal.SIGKILL if kill_at else 0)
            asked, now = set(map(key, service.calls)), stored(tmp_path / "run")
            assert len(asked & kept.keys()) == (10 if kept else 0)  # the spot check
            assert kept.items() < now.items() and now.keys() - kept.keys() <= asked
            kept, sent = now, sent + len(service.calls)
    rows = load(tmp_path / "run").rows
    assert len({(row["item"], row["condition"]["decoys"]) for row in rows}) == len(rows) == len(kept) == CALLS
    assert all(row["correct"] for row in rows) and all(json.loads(one)["stop"] == "stop" for one in kept.values())
    assert CALLS / 0.7 * 0.95 < sent < CALLS / 0.7 * 1.1
