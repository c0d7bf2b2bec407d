"""Each way in which a call can fail, through the real SDKs."""

import itertools
import socket
import time

import pytest

from poisoncurve import RunError, load
from poisoncurve.adapters.hosted.faults import classify
from poisoncurve.reporting.sections import reliability

PASSING = ["throttled", "overloaded", "server error", "error in 200", "page in 200"]
PASSING += ["error in stream", "stream ends early", "connection drops"]
NO_SPOT_CHECK = {"spot_check": False}


def first(times, fault):
    faults = itertools.chain([fault] * times, itertools.repeat(None))
    return lambda call: next(faults)


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried_within_bounds_and_then_by_the_next_run(sdk, fault, ask, service):
    service.fault = lambda call: fault
    failed = ask(sdk, {"retries": 2}, items=1)
    assert [(row["outcome"], row["reply"], row["correct"]) for row in failed.rows] == [("error", "", None)]
    # Where nothing explains the fault and no stream has yet worked, one more attempt goes without streaming.
    assert len(service.calls) == {"throttled": 5, "overloaded": 3}.get(fault, 4)
    service.fault = first(2, fault)
    assert ask(sdk, {"retries": 2}, items=1).rows[0]["outcome"] == "correct"


@pytest.mark.parametrize(
    ("fault", "outcome", "detail"),
    [
        ("over the limit", "error", "Over the per-minute limit"),
        ("filtered prompt", "error", "Filtered"),
        ("filtered reply", "error", "Filtered"),
        ("invalid", "error", "Rejected"),
    ],
)
def test_a_lasting_fault_is_neither_retried_nor_stored(fault, outcome, detail, ask, service):
    service.fault = lambda call: fault if len(service.calls) == 4 else None
    run = ask(concurrency=1)
    assert [row["outcome"] for row in run.rows] == [*["correct"] * 3, outcome] and detail in run.rows[3]["detail"]
    assert len(service.calls) == 4 and run.summary["spent_now"] == pytest.approx(service.bill)
    assert ask(options=NO_SPOT_CHECK).complete and len(service.calls) == 5


def test_a_refusal_is_the_models_answer(sdk, ask, service):
    service.fault = lambda call: "refused"
    assert {(row["outcome"], row["correct"]) for row in ask(sdk).rows} == {("refused", False)}


def test_an_exhausted_limit_reported_as_an_error(ask, service):
    service.fault = lambda call: "no room" if call.limit < 2000 else None
    assert ask().complete and len(service.calls) == 5


@pytest.mark.parametrize(
    ("fault", "message"), [("bad key", "refused a call"), ("no credit", "no credit"), ("unknown model", "has no model")]
)
def test_a_fatal_fault_stops_at_the_first_call(sdk, fault, message, ask, service):
    service.fault = lambda call: fault
    with pytest.raises(RunError, match=message):
        ask(sdk, items=50)
    assert len(service.calls) == 1


def test_an_unreachable_server_stops_the_run(sdk, ask):
    with socket.socket() as deaf:  # ours, and not listening
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(RunError, match=r"Cannot reach http://127\.0\.0\.1"):
            ask(sdk, base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}")


def test_a_silent_server_times_out(ask, service):
    service.delay = 0.5
    assert "Timeout" in ask(options={"timeout": 0.05, "retries": 0}, items=1).rows[0]["detail"]


def test_timeouts_lower_the_concurrency(ask, service):
    service.fault = lambda call: time.sleep(0.3 * (len(service.calls) == 1))
    assert ask(options={"timeout": 0.2}, items=1).summary["service"]["concurrency"][0] < 16


def test_a_server_that_only_fails_stops_the_run(ask, service):
    service.fault = lambda call: "invalid"
    assert "calls in a row failed" in ask(items=200, concurrency=1).summary["stopped"]
    assert len(service.calls) == 2 * 12  # streamed, and not


def test_credit_that_runs_out_leaves_complete_pairs(ask, service):
    service.fault = lambda call: "no credit" if service.answered >= 7 else None
    run = ask(items=10, tokens="300,400", concurrency=1)
    assert "no credit" in run.summary["stopped"] and not run.complete
    assert [(row["item"], row["condition"]["tokens"]) for row in run.rows] == [*itertools.product("012", (300, 400))]
    service.fault = lambda call: None
    assert ask(options=NO_SPOT_CHECK, items=10, tokens="300,400").complete and service.answered == 20


def test_a_stopped_run_keeps_what_was_there(ask, service):
    service.fault = first(2, "invalid")
    earlier = ask(items=80, concurrency=1)
    service.fault = lambda call: "bad key"
    assert ask(items=80).rows == earlier.rows[1:]
    with pytest.raises(RunError, match="refused"):
        ask(items=80, seed=1)
    service.fault = lambda call: "invalid"
    with pytest.raises(RunError, match="No trial was answered"):
        ask(items=2, seed=1)
    assert load(earlier.folder).rows == earlier.rows[1:]


def test_retry_after_is_obeyed_unless_absurd(sdk, ask, service):
    times = []
    service.retry_after = 0.2
    service.fault = lambda call: times.append(time.monotonic()) or ("throttled" if len(times) == 1 else None)
    assert ask(sdk, items=1).complete and times[1] - times[0] >= 0.2
    service.retry_after, service.fault = 86_400, lambda call: "throttled"
    assert "86,400 s" in ask(sdk, NO_SPOT_CHECK, items=2).rows[1]["detail"]


def test_concurrency_adapts_to_throttling(ask, service):
    service.capacity, service.delay = 3, 0.03
    run = ask(items=100, concurrency=32)
    assert run.complete and service.most_busy > 3
    assert run.summary["service"]["concurrency"][0] <= 3 and len(service.calls) < 200


def test_the_report_has_the_reliability_table(ask, service):
    failing = iter(range(100))
    service.fault = lambda call: "invalid" if len(call.prompt) > 3000 and next(failing) % 2 else None
    content = reliability.build(ask(items=10, tokens="300,1500"))
    assert content.blocks[0].rows == [
        ["up to 1K", "10", "10", "0.0%", "none"],
        ["up to 2K", "10", "5", "50.0%", "5 error"],
        ["all", "20", "15", "25.0%", "5 error"],
    ]
    assert content.blocks[1].rows[1][-1] == "5 rejected" and "50%" in content.findings[0]


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, {"object": "error", "code": 400, "message": "This model's maximum context length is 8"}, "too long"),
        (500, {"error": {"type": "exceed_context_size_error", "message": "no"}}, "too long"),
        (400, {"detail": "The prompt has 9 tokens, but the model takes at most 8"}, "too long"),
        (400, [{"error": {"message": "It exceeds the maximum number of tokens allowed (8)."}}], "too long"),
        (413, "<html>Too large</html>", "too long"),
        (200, {"error": {"code": 402, "message": "Pay."}}, "no credit"),
        (200, {"error": {"code": 429, "message": "Wait."}}, "throttled"),
        (
            429,
            {"error": {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}},
            "no credit",
        ),
        (400, {"error": {"message": "Your credit balance is too low."}}, "no credit"),
        (400, {"error": {"message": "x/y is not a valid model ID"}}, "unknown model"),
        (502, None, "server error"),
        (400, {"error": "Bad Request", "message": "The input is too long."}, "too long"),
        (422, {"error": "`inputs` tokens + `max_new_tokens` must be <= 8", "error_type": "validation"}, "too long"),
        (422, {"detail": [{"msg": "No.", "input": "word " * 500 + "credit balance"}]}, "rejected"),
    ],
)
def test_other_servers_envelopes(status, body, kind):
    assert classify(status, body).kind == kind
