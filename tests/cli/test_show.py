import re
from pathlib import Path

import pytest

import poisoncurve
from poisoncurve.adapters.sim import SimulatedModel
from poisoncurve.runner.rebuild import rebuild

QUIET = {"report": False, "progress": False}


@pytest.fixture
def sent(monkeypatch):
    """The prompts that the simulated model gets."""
    prompts, submit = set(), SimulatedModel.submit

    def noting(self, requests):
        prompts.update(request.prompt for request in requests)
        submit(self, requests)

    monkeypatch.setattr(SimulatedModel, "submit", noting)
    return prompts


def test_every_call_of_a_trial_is_rebuilt(cli, sent):
    sizes = {"items": 2, "sentences": 8, "decoys": 3, "dev_items": 4, "calibration_items": 2, "repeats": 2}
    run = poisoncurve.run("quick", "sim/a", "r", arms="bm25:auto,raw+quote,bm25:3+verify", **sizes | QUIET)
    assert {row["calls"] for row in run.rows} == {1, 2, 3}
    for number, row in enumerate(run.rows):
        calls = rebuild(run, number)
        assert sum(request.tokens for request, _ in calls) == row["tokens"] and len(calls) == row["calls"]
        assert all(request.prompt in sent and reply for request, reply in calls)

    number = next(n for n, row in enumerate(run.rows) if row["calls"] == 3)
    shown = cli("show", "r", number).out
    assert re.findall(r"--- Call (\d) of 3", shown) == ["1", "2", "3"] and "Proposed answer" in shown
    Path("r/replies.sqlite").unlink()
    shown = cli("show", "r", number).out
    assert re.findall(r"--- Call (\d) of 3", shown) == ["1"] and "this folder lacks" in shown


def test_contexts_that_the_model_wrote_come_from_its_replies(cli):
    def model(messages):
        return f"Insight: count {len(messages[-1]['content'])} houses."

    poisoncurve.run("selection", model, "r", context="memory", arms="bm25", items=2, warmup=2, **QUIET)
    assert re.search(r"Insight: count \d+ houses", cli("show", "r", 1).out.partition("Reply:")[0])
    Path("r/replies.sqlite").unlink()
    assert "lacks its replies" in cli("show", "r", 1).out


def test_a_choice_by_inner_states_is_shown_as_it_was_made(tmp_path):
    run = poisoncurve.run("quick", "sim/a", tmp_path, items=1, sentences=8, decoys=3, arms="closed-book", **QUIET)
    instance = run.study.task.block(0, run.rows[0]["condition"])[0]
    (tmp_path / "study.yaml").write_text(run.study.to_yaml().replace("closed-book", "dynamics"))
    for kept in (0, 5):
        row = run.rows[0] | {"arm": "dynamics", "calls": 2, "details": {"kept": [kept]}}
        closed, chosen = rebuild(poisoncurve.Run(tmp_path, [row], run.summary), 0)
        assert (closed[0].haystack.texts(), chosen[0].haystack.texts()) == ([], [instance.haystack[kept].text])
