"""Ctrl-C, SIGTERM and SIGHUP stop a run without losing a reply."""

import io
import os
import signal
import sys
import threading
import time
from collections import Counter

import pytest

import poisoncurve
from benchmarks.service import serve
from poisoncurve.adapters import Model
from poisoncurve.adapters.hosted import live
from poisoncurve.records import Reply

STUDY = {"generator": "needle", "tokens": 200, "decoys": 3, "items": 40}
SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


@pytest.fixture(autouse=True)
def usual_handlers():
    """Whatever started the tests may have left a signal ignored."""
    usual = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL, signal.SIGHUP: signal.SIG_DFL}
    earlier = {number: signal.signal(number, handler) for number, handler in usual.items()}
    yield
    left = {number: signal.signal(number, handler) for number, handler in earlier.items()}
    assert left == usual


class Signalling:
    """A model function that sends signals to this process during its tenth call."""

    def __init__(self, *numbers):
        self.numbers, self.prompts, self.lock = numbers, Counter(), threading.Lock()

    def answer(self, prompt):
        with self.lock:
            self.prompts[prompt] += 1
            due = self.prompts.total() == 10
        for number in self.numbers if due else ():
            os.kill(os.getpid(), number)
            time.sleep(0.03)
        return "Answer: 1"

    def __call__(self, messages):
        return Reply(self.answer(messages[-1]["content"]), cost=1.0)


def run(model, out, **options):
    return poisoncurve.run(STUDY, model, out, model_options={"name": "mine"} | options, report=False)


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize("number", SIGNALS, ids=lambda number: number.name)
def test_a_signal_stops_the_run_and_no_call_is_paid_twice(number, concurrency, tmp_path, capsys):
    model = Signalling(number, signal.SIGTERM)  # CI and closing terminals send more than one
    with pytest.raises(KeyboardInterrupt):
        run(model, tmp_path, concurrency=concurrency)
    assert 10 <= model.prompts.total() < 20
    assert capsys.readouterr().err == f"Spent now: ${model.prompts.total()}.00.\n"
    assert run(model, tmp_path).complete and set(model.prompts.values()) == {1}


def test_a_second_ctrl_c_drops_the_call_that_is_out(tmp_path):
    model = Signalling(signal.SIGINT, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        run(model, tmp_path)
    assert run(model, tmp_path).summary["calls_now"] == 31


class ClosedTerminal(io.StringIO):
    def write(self, text):
        raise OSError(5, "Input/output error")


def test_a_hangup_stores_a_servers_slow_replies_though_the_terminal_is_gone(tmp_path, monkeypatch):
    model = Signalling(signal.SIGHUP, signal.SIGHUP)
    monkeypatch.setattr(live, "_NOTICE_SECONDS", 0.001)
    monkeypatch.setattr(sys, "stderr", ClosedTerminal())

    def slow_after_the_signal(prompt):
        text = model.answer(prompt)
        time.sleep(0.5 if 10 <= model.prompts.total() <= 13 else 0)
        return text

    with serve(answer=slow_after_the_signal) as service:
        settings = {"base_url": service.url, "model_options": {"spot_check": False, "check_counts": False}}
        with pytest.raises(KeyboardInterrupt):
            poisoncurve.run(STUDY, "openai/m", tmp_path, concurrency=4, **settings)
        assert model.prompts.total() < 20
        assert poisoncurve.run(STUDY, "openai/m", tmp_path, report=False, **settings).complete
    assert set(model.prompts.values()) == {1}


def test_a_free_model_is_not_waited_for(tmp_path):
    class Slow(Model):
        free = True

        def complete(self, requests):
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(30)

    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        poisoncurve.run(STUDY, Slow("slow", {}), tmp_path)
    assert time.monotonic() - started < 15


def test_nohup_is_respected(tmp_path):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    assert run(Signalling(signal.SIGHUP), tmp_path).complete
    assert signal.signal(signal.SIGHUP, signal.SIG_DFL) == signal.SIG_IGN


def test_a_run_works_off_the_main_thread(tmp_path):
    finished = []
    thread = threading.Thread(target=lambda: finished.append(run(Signalling(), tmp_path)))
    thread.start()
    thread.join()
    assert finished[0].complete
