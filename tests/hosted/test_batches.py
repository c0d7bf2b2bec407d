"""Both Batch APIs."""

import itertools
from collections import Counter

import pytest

from poisoncurve import InputError, RunError, plan
from poisoncurve.adapters.anthropic import Anthropic
from poisoncurve.adapters.openai import OpenAI


def once(step, action):
    """A `batch_fault` that acts the first time that `step` comes."""
    times = itertools.count()
    return lambda now: action if now == step and not next(times) else None


def bought(service):
    return Counter(call.prompt for call in service.calls if call.batch)


def test_a_batch_gives_the_same_trials_at_half_the_price(sdk, ask, service, tmp_path):
    live = ask(sdk, items=30, out=tmp_path / "live")
    service.bill, planned = 0, ask(sdk, do=plan, items=30, batch=True)
    run = ask(sdk, items=30, batch=True)
    assert [row["reply"] for row in run.rows] == [row["reply"] for row in live.rows] and len(service.batches) == 1
    assert run.summary["cost"] == pytest.approx(live.summary["cost"] / 2) == pytest.approx(planned["cost"], rel=0.05)
    assert run.summary["spent_now"] == pytest.approx(service.bill)
    assert ask(sdk, items=30).summary["calls_now"] == 0


@pytest.mark.parametrize("known", [True, False], ids=["documented limit", "lower limit"])
def test_batches_are_split_by_bytes(sdk, known, ask, service, monkeypatch):
    service.batch_bytes = 12_000
    for dialect in (OpenAI, Anthropic) * known:
        monkeypatch.setattr(dialect, "batch_bytes", 11_000)
    assert ask(sdk, items=30, batch=True).complete
    assert 4 <= len(service.batches) <= 10 and set(bought(service).values()) == {1}


@pytest.mark.parametrize("step", ["created", "poll", "results"])
def test_a_batch_is_collected_after_a_restart(sdk, step, ask, service):
    service.batch_fault = once(step, "server error")
    with pytest.raises(RunError, match="Run again"):
        ask(sdk, {"retries": 0}, items=10, batch=True)
    with pytest.raises(InputError, match="Add --batch"):
        ask(sdk, items=10)
    assert ask(sdk, items=6, batch=True).complete  # the other four results are kept until they are asked for
    assert ask(sdk, items=10, batch=True).complete
    assert len(service.batches) == 1 and sum(bought(service).values()) == 10


@pytest.mark.parametrize("step", ["create", "created"])
def test_a_failed_creation_makes_one_batch(sdk, step, ask, service):
    service.batch_fault = once(step, "server error")
    assert ask(sdk, batch=True).complete and len(service.batches) == 1


def test_an_expired_batch_keeps_what_it_finished(sdk, ask, service):
    service.batch_expires_after = 6
    run = ask(sdk, items=10, batch=True)
    assert Counter(row["outcome"] for row in run.rows) == {"correct": 6, "error": 4}
    assert ask(sdk, items=10, batch=True).complete and set(bought(service).values()) == {1}


def test_each_row_has_its_own_fate(sdk, ask, service):
    faults = iter(["server error", "filtered prompt", "refused"])
    service.fault = lambda call: next(faults, None) if call.batch else None
    assert [row["outcome"] for row in ask(sdk, batch=True).rows] == ["correct", "error", "refused", "correct"]


def test_parameters_and_thinking_are_learnt_before_the_batch(sdk, ask, service):
    service.rejects, service.thinking = ("temperature",), 100
    assert all(row["correct"] for row in ask(sdk, batch=True).rows) and len(service.batches) == 1


def test_a_full_queue_takes_smaller_batches(ask, service):
    service.batch_fault = once("queue", "full")
    assert ask(items=10, batch=True).complete and len(service.batches) > 2 and set(bought(service).values()) == {1}


def test_truncation_is_caught_in_a_batch(sdk, ask, service):
    service.cut = lambda tokens: min(tokens, 2048)
    assert [row["outcome"] for row in ask(sdk, tokens="1K,3K", items=1, batch=True).rows] == ["correct", "truncated"]


@pytest.mark.parametrize(("fault", "message"), [("unknown model", "no Batch API"), ("page in 200", "unknown form")])
def test_a_server_without_batches_says_so(sdk, fault, message, ask, service):
    service.batch_fault = lambda step: fault
    with pytest.raises(RunError, match=message):
        ask(sdk, batch=True)
    assert ask(sdk).complete


@pytest.mark.parametrize("gone", [False, True], ids=["another project's key", "gone"])
def test_a_batch_that_the_service_does_not_know_is_given_up_only_the_second_time(gone, ask, service):
    misses = iter(["unknown model"] * (1 + gone))
    service.batch_fault = lambda step: next(misses, None) if step == "poll" else None
    with pytest.raises(RunError, match="the key that submitted it"):
        ask(batch=True)
    assert ask(batch=True).complete and len(service.batches) == 1 + gone


@pytest.mark.parametrize("step", ["none", "create", "created", "queue"])
def test_no_file_is_left_at_the_service(step, ask, service):
    service.batch_expires_after = 3  # so there is an error file
    steps = []
    fault = once(step, "server error")
    service.batch_fault = lambda now: steps.append(now) or (fault(now) if len(steps) > 1 else None)  # after the upload
    assert ask(batch=True).summary["calls_now"] == 4
    assert steps.count("delete") >= 3 and not service.files


def test_the_file_of_a_refused_batch_is_deleted(ask, service):
    service.batch_fault = lambda step: "no credit" if step == "create" and service.files else None
    with pytest.raises(RunError, match="no credit"):
        ask(batch=True)
    assert not service.files


def test_a_file_that_cannot_be_deleted_is_named_and_costs_no_result(ask, service, capsys):
    service.batch_fault = lambda step: "server error" if step == "delete" else None
    assert ask("openai", {"retries": 0}, batch=True).complete
    said = capsys.readouterr().err
    assert len(service.files) == 2 and all(file in said for file in service.files)
