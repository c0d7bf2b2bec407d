import asyncio
import hashlib
import json
import re
import resource
import signal
import sqlite3
import subprocess
import sys
import textwrap
import time
from contextlib import closing
from pathlib import Path

import pytest

import poisoncurve
from poisoncurve.adapters import open_model
from poisoncurve.adapters.sim import SimulatedModel
from poisoncurve.errors import StoppedEarly
from poisoncurve.records import Reply
from poisoncurve.reporting import costs
from poisoncurve.runner import progress
from poisoncurve.runner.folder import claim
from poisoncurve.runner.store import Store

SMALL = {"items": 12, "sentences": 6, "decoys": [0, 5], "report": False}


class Reader:
    """A model that finds the value, and counts its calls."""

    def __init__(self, fail=lambda call: False):
        self.calls, self.fail = 0, fail

    def __call__(self, messages):
        self.calls += 1
        if error := self.fail(self.calls):
            raise error
        prompt = messages[-1]["content"]
        found = re.search(re.search(r"What is the (.*)\?", prompt)[1] + r" is (\d+)", prompt)
        return found[1] if found else "I do not know."


def run(model, out, name="reader", **settings):
    return poisoncurve.run("quick", model, out, model_options={"name": name} if name else {}, **SMALL | settings)


def test_repeats_are_bought_once(tmp_path):
    model = Reader()
    first = run(model, tmp_path, items=1, decoys=0, repeats=3)
    assert model.calls == 3
    assert run(model, tmp_path, items=1, decoys=0, repeats=3).rows == first.rows
    assert model.calls == 3


def test_an_unnamed_function_is_always_asked(tmp_path):
    model = Reader()
    for _ in range(2):
        run(model, tmp_path, name=None)
    assert model.calls == 48


def test_changed_settings_keep_every_reply(tmp_path):
    model = Reader()
    run(model, tmp_path)
    assert len(run(model, tmp_path, decoys=3).rows) == 12
    assert len(run(model, tmp_path, items=18).rows) == 36
    assert model.calls == 24 + 12 + 12


def test_control_arms(tmp_path):
    model = Reader()
    trials = run(model, tmp_path, arms="raw,oracle,closed-book").trials.groupby("arm")
    assert (
        trials.correct.mean().to_dict() == trials.recalled.mean().to_dict() == {"raw": 1, "oracle": 1, "closed-book": 0}
    )
    assert trials.passages.max().to_dict() == {"raw": 7, "oracle": 1, "closed-book": 0}
    assert model.calls == 24 + 12 + 12  # the controls' prompts do not change with the decoys


def test_another_model_is_refused(tmp_path):
    run(Reader(), tmp_path)
    with pytest.raises(poisoncurve.InputError, match="holds a run of function/reader"):
        run(Reader(), tmp_path, name="other")


def test_failed_calls_lower_coverage_and_are_asked_again(tmp_path):
    class Flawed(Reader):
        def __call__(self, messages):
            answer = super().__call__(messages)
            return "0" if self.calls % 10 == 5 else answer

    settings = {"items": 100, "decoys": 0, "share": 1}
    first = run(Flawed(lambda call: call % 10 == 0 and ValueError("down")), tmp_path, **settings)
    (cell,) = first.summary["cells"]
    assert (cell["accuracy"]["value"], cell["coverage"], cell["range"]) == (80 / 90, 0.9, [0.8, 0.9])
    assert not first.complete
    model = Reader()
    assert run(model, tmp_path, **settings).complete
    assert model.calls == 10


def test_ctrl_c_loses_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(Reader(lambda call: call == 20 and KeyboardInterrupt()), tmp_path)
    model = Reader()
    assert run(model, tmp_path).complete
    assert model.calls == 5


def elsewhere(tmp_path, body, **options):
    """Runs 240 trials in another process, on a model whose function has `body`."""
    script = f"""
        import os, sys, warnings, poisoncurve
        calls = []
        def model(messages):
            calls.append(1)
            {body}
        warnings.simplefilter("error", poisoncurve.StoppedEarly)
        try:
            poisoncurve.run("quick", model, sys.argv[1], model_options={{"name": "reader"}}, **{SMALL | {"items": 120}})
        except (poisoncurve.RunError, poisoncurve.StoppedEarly) as error:
            sys.exit(str(error))
    """
    command = [sys.executable, "-c", textwrap.dedent(script), tmp_path]
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_sigkill_loses_nothing(tmp_path):
    assert (
        elsewhere(tmp_path, "return os.kill(os.getpid(), 9) if len(calls) == 193 else '1'").returncode
        == -signal.SIGKILL
    )
    model = Reader()
    assert len(run(model, tmp_path, items=120).rows) == 240
    assert model.calls == 48


def test_a_full_disk_is_named_and_loses_nothing(tmp_path):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    ended = elsewhere(tmp_path, "return 'x' * 5000", preexec_fn=small_files)
    assert ended.returncode == 1
    assert "Stored replies are kept" in ended.stderr and "Traceback" not in ended.stderr
    model = Reader()
    rows = run(model, tmp_path, items=120).rows
    assert 0 < sum(len(trial["reply"]) == 5000 for trial in rows) == 240 - model.calls < 240


def test_a_second_process_is_turned_away(tmp_path):
    with claim(tmp_path, open_model(Reader(), {"name": "reader"})):
        assert "Another run is using" in elsewhere(tmp_path, "return '1'").stderr
    assert run(Reader(), tmp_path).complete


def test_files_of_a_later_release_are_refused(tmp_path):
    run(Reader(), tmp_path)
    with closing(sqlite3.connect(tmp_path / "replies.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(poisoncurve.InputError, match="later poisoncurve"):
        run(Reader(), tmp_path)
    (tmp_path / "summary.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(poisoncurve.InputError, match="later poisoncurve"):
        poisoncurve.load(tmp_path)


def test_a_users_study_file_is_never_overwritten(tmp_path):
    (tmp_path / "study.yaml").write_text("generator: needle  # mine\nsentences: 3\n")
    with pytest.raises(poisoncurve.InputError, match="would lose it"):
        poisoncurve.run(tmp_path / "study.yaml", "sim/a", tmp_path)
    assert "# mine" in (tmp_path / "study.yaml").read_text()


def test_rungs_beyond_the_window_are_listed_and_are_no_trials(tmp_path):
    done = poisoncurve.run(
        "quick", "sim/a", tmp_path, model_options={"window": 1000}, tokens=[500, 990, "4K"], decoys=2, report=False
    )
    assert [entry["condition"]["tokens"] for entry in done.summary["skipped"]] == [990, 4000]
    assert done.complete and len(done.rows) == 48


def test_a_model_that_never_gets_to_answer_stops_the_run(tmp_path, monkeypatch):
    monkeypatch.setattr(SimulatedModel, "complete", lambda self, asked: ((one, Reply("", "length")) for one in asked))
    with pytest.raises(poisoncurve.RunError, match=r"11 of the first \d+ trials .* -M retry_tokens=N"):
        poisoncurve.run("quick", "sim/a", tmp_path)


def test_it_works_inside_an_event_loop_and_loads_again(tmp_path):
    async def notebook():
        return run(Reader(), tmp_path)

    done, loaded = asyncio.run(notebook()), poisoncurve.load(tmp_path)
    assert (loaded.rows, loaded.summary) == (done.rows, done.summary)
    assert {"item", "haystack", "cluster", "condition", "arm", "repeat", "prompt_hash", "usage"} < set(loaded.trials)


def test_progress_is_plain_lines_off_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.01)
    lines = ""
    with progress.progress(4) as advance:
        advance()
        for _ in range(500):
            time.sleep(0.01)
            if "left" in (lines := lines + capsys.readouterr().err):
                break
    assert re.search(r"^1 of 4 trials, about 0:00:\d\d left$", lines, re.M)


def test_stored_replies_do_not_shorten_the_time_left(tmp_path, monkeypatch):
    now, lines, advance = [0.0], [], progress.Pace.advance

    def slow(messages):
        now[0] += 60
        return "1"

    run(slow, tmp_path, items=6)
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    monkeypatch.setattr(progress.Pace, "advance", lambda pace: (advance(pace), lines.append(str(pace))))
    run(slow, tmp_path, items=12)
    assert lines[11:13] == ["12 of 24 trials", "13 of 24 trials, about 0:11:00 left"]


def test_repeats_of_one_reply_do_not_narrow_an_interval(tmp_path):
    once, often = (run(Reader(), tmp_path, share=1, repeats=repeats).summary for repeats in (1, 5))
    assert often["cells"][0]["accuracy"] == once["cells"][0]["accuracy"]
    assert often["contrasts"] == once["contrasts"]


@pytest.mark.parametrize("name", ["report.html", "trials.jsonl", "summary.json"])
def test_someone_elses_file_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("[1]")
    with pytest.raises(poisoncurve.InputError, match=f"has a {name} .* would lose it"):
        run(Reader(), tmp_path)
    assert (tmp_path / name).read_text() == "[1]"


def test_a_failed_save_leaves_the_earlier_run_whole(tmp_path, monkeypatch):
    def full(path, data):
        raise OSError("No space left on device")

    first = run(Reader(), tmp_path)
    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(OSError, match="No space"):
        run(Reader(), tmp_path, seed=1)
    assert poisoncurve.load(tmp_path).rows == first.rows


def test_a_rung_beyond_the_window_needs_no_filler(tmp_path):
    (tmp_path / "book.txt").write_text(" ".join(f"Day {n} was dry." for n in range(100)))
    settings = {"data": tmp_path / "book.txt", "tokens": [300, 2000], "decoys": 1, "items": 2, "report": False}
    done = poisoncurve.run("quick", "sim/a", tmp_path / "r", model_options={"window": 1000}, **settings)
    assert [entry["tokens"] for entry in done.summary["skipped"]] == [2000]
    with pytest.raises(poisoncurve.InputError, match="filler runs out"):
        poisoncurve.run("quick", "sim/a", tmp_path / "r", model_options={"window": 3000}, **settings)


def test_it_says_how_many_replies_were_reused_and_from_when(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_800_000_000.0)
    assert costs.of_run(run(Reader(), tmp_path, items=6).summary) == []
    monkeypatch.setattr(time, "time", lambda: 1_800_086_400.0)
    assert costs.of_run(run(Reader(), tmp_path).summary) == ["Reused 12 stored replies, from 2027-01-15 08:00 UTC."]
    assert costs.of_run(run(Reader(), tmp_path).summary) == [
        "Reused 24 stored replies, from 2027-01-15 08:00 to 2027-01-16 08:00 UTC."
    ]


def test_a_full_disk_wastes_only_the_calls_in_flight(tmp_path, monkeypatch):
    calls, stored, put = [], [], Store.put

    def slow_then_full(store, key, reply):
        time.sleep(0.002)  # the model is faster than the disk
        if len(stored) == 10:
            raise poisoncurve.RunError("The disk is full.")
        stored.append(put(store, key, reply))

    def model(messages):
        calls.append(1)
        return Reply("1", cost=1.0)

    monkeypatch.setattr(Store, "put", slow_then_full)
    with pytest.raises(poisoncurve.RunError) as error:
        poisoncurve.run("quick", model, tmp_path, model_options={"concurrency": 4}, share=20, decoys=[19, 20])
    assert 10 < len(calls) <= 10 + 4
    assert str(error.value) == f"The disk is full. Spent now: ${len(calls)}.00."


def test_data_is_recorded_by_name_and_checksum(tmp_path):
    text = " ".join(f"Day {n} was dry." for n in range(100)).encode()
    (tmp_path / "books").mkdir()
    (tmp_path / "books/days.txt").write_bytes(text)
    checksum = hashlib.sha256(text).hexdigest()
    assert run(Reader(), tmp_path / "a").summary["data"] == []
    of_file = run(Reader(), tmp_path / "b", data=tmp_path / "books/days.txt").summary["data"]
    assert of_file == [{"key": "data", "name": "days.txt", "sha256": checksum}]
    listing = hashlib.sha256(f"{checksum}  days.txt\n".encode()).hexdigest()
    of_folder = run(Reader(), tmp_path / "books/run", data=tmp_path / "books").summary["data"]
    assert of_folder == [{"key": "data", "name": "books", "sha256": listing}]


def test_replies_that_their_retry_finishes_do_not_stop_the_run(tmp_path, monkeypatch):
    asked = []

    def needs_room(self, requests):
        for request in requests:
            asked.append(request.max_tokens)
            answer = Reply(f"Answer: {request.instance.answers[0]}")
            yield request, answer if request.max_tokens >= 5000 else Reply("", "length")

    monkeypatch.setattr(SimulatedModel, "complete", needs_room)
    with pytest.warns(StoppedEarly, match="at a limit of 4,096"):
        poisoncurve.run("quick", "sim/a", tmp_path, **SMALL | {"share": 1})
    done = poisoncurve.run("quick", "sim/a", tmp_path, model_options={"retry_tokens": 5000}, **SMALL | {"share": 1})
    assert done.complete and sum(limit < 4096 for limit in asked) == asked.count(5000) == 24
