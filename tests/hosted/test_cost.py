"""Plans, prices, the cache and the cap, against the service's own bill."""

import io
import itertools
import json
import random
import sys
import threading
import time
from collections import Counter
from contextlib import suppress

import pytest

import poisoncurve
from poisoncurve import InputError, RunError, plan
from poisoncurve.adapters import open_model
from poisoncurve.adapters.hosted import live
from poisoncurve.adapters.hosted.endpoint import Endpoint
from poisoncurve.errors import StoppedEarly
from poisoncurve.records import Usage
from poisoncurve.reporting import costs
from poisoncurve.runner.store import Store

SWEEP = {"tokens": "2K,6K", "decoys": 19, "items": 40}
CHECKED, UNCHECKED = {"spot_check": True}, {"spot_check": False}
NO_ROOM = {"thinking_tokens": 0}


def test_sharing_saves_and_the_plan_foretells_the_bill(sdk, ask, service, tmp_path):
    service.delay, bills, plans = 0.005, {}, {}
    for share in (1, 20):
        service.bill, settings = 0, SWEEP | {"share": share, "out": tmp_path / str(share)}
        calls, plans[share] = len(service.calls), ask(sdk, do=plan, **settings)
        assert len(service.calls) == calls and not settings["out"].exists()
        usage, bills[share] = ask(sdk, **settings).summary["usage"], service.bill
        assert plans[share]["cost"] == pytest.approx(service.bill, rel=0.05) and plans[share]["calls"] == 80
        assert usage["cache_write"] == (0 if share == 1 else pytest.approx(2 * 8000, rel=0.02))
        assert plans[share]["cost_at_most"] >= service.bill
    assert bills[1] > 5 * bills[20]
    assert plans[1]["cost_shared"] == pytest.approx(bills[20], rel=0.05)
    assert plans[20]["cost_unshared"] == pytest.approx(bills[1], rel=0.05)
    assert plans[20]["interval_width"] > plans[1]["interval_width"]


def test_the_plan_knows_what_is_stored_and_how_the_model_counts(ask, service, count):
    service.count = lambda text: int(count(text) * 1.3)
    ask(tokens="2K", items=10)
    later, service.bill = ask(do=plan, tokens="2K", items=30), 0
    ask(tokens="2K", items=30)
    assert (later["stored"], later["calls"]) == (10, 20) and later["cost"] == pytest.approx(service.bill, rel=0.02)


@pytest.mark.parametrize(
    "settings",
    [
        {"generator": "needle", "tokens": "2K", "decoys": 9, "arms": "bm25:4+quote,bm25:4+verify"},
        {"generator": "selection", "context": "memory", "arms": "closed-book,random"},
    ],
    ids=["several calls", "chores"],
)
def test_the_plan_bounds_calls_that_depend_on_replies(settings, service, tmp_path):
    arguments = settings | {"items": 4}, "openai/stand-in", tmp_path
    reach = {"base_url": service.url, "model_options": {"price": service.price}}
    before = plan(*arguments, **reach)
    run = poisoncurve.run(*arguments, **reach, report=False, progress=False)
    assert before["calls_are_upper_bound"] and before["calls"] >= run.summary["calls_now"] > 4
    assert before["cost_at_most"] >= service.bill and before["input_tokens"] >= run.summary["usage"]["input"]
    assert plan(*arguments, **reach)["calls"] == 0


def test_plan_on_the_command_line(cli):
    arguments = "plan", "quick", "-m", "openai/gpt-6-sol", "-M", "window=700", "--set", "sentences=20,200"
    arguments += "--set", "decoys=5"
    found = json.loads(cli(*arguments, "--json").out)
    assert found["calls"] == 48 and found["cost_batch"] == pytest.approx(found["cost"] / 2)
    assert all(words in cli(*arguments).out for words in ("with --batch", "skipped", "sentences 200", "95% interval"))


def test_listed_prices_have_their_long_context_tiers():
    price = open_model("anthropic/claude-haiku-5-5").meter.price
    assert price.of(Usage(cache_read=100_001), False) == pytest.approx(
        5 * price.of(Usage(cache_read=100_000), False), 1e-4
    )
    assert price.window == 1_000_000 and price.charges_for_writes
    assert not open_model("openai/gpt-4.1").meter.price.charges_for_writes
    assert open_model("openai/a-model-of-next-year").meter.price is None
    assert open_model("openai/gpt-oss-20b", {"base_url": "http://localhost:8000"}).meter.free


@pytest.mark.parametrize(
    "name", ["openai/claude-haiku-5-5", "openai/anthropic/claude-haiku-5-5", "anthropic/gpt-6-sol"]
)
def test_a_closed_model_behind_a_local_proxy_is_not_free(name):
    assert not open_model(name, {"base_url": "http://localhost:4000"}).meter.free


def test_a_model_that_is_stated_to_be_free_takes_any_cap(ask):
    assert ask(options={"price": 0}, max_cost=0).complete


@pytest.mark.parametrize(("given", "dollars"), [("2,10", 14.7), ("$2 / $10", 14.7), ("1,2,3,4", 10), (1, 3.35)])
def test_stated_prices(given, dollars):
    price = open_model("openai/m", {"price": given}).meter.price
    assert price.of(Usage(*[1_000_000] * 4), False) == pytest.approx(dollars)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_dear_run_asks_first(ask, service, monkeypatch):
    service.price = (10_000, 10_000)
    with pytest.raises(InputError, match=r"about \$1\d\.\d\d .* --max-cost"):
        ask()
    monkeypatch.setattr(sys, "stdin", Terminal("\ny\n"))
    with pytest.raises(InputError, match="Nothing was sent"):
        ask()
    assert not service.calls and ask().complete
    sent = len(service.calls)
    with pytest.raises(InputError, match="Nothing was sent"):  # at this price even the spot check is dear
        ask(options=CHECKED)
    assert ask(options=UNCHECKED).complete and len(service.calls) == sent


@pytest.mark.parametrize("batch", [False, True])
def test_a_run_let_through_as_cheap_stops_when_it_proves_dear(batch, ask, service):
    service.price, service.thinking, settings = (2, 200), 5000, {"items": 40, "batch": batch, "concurrency": 1}
    assert ask(do=plan, items=40)["cost"] < 0.1  # it will be $40
    with pytest.raises(RunError, match="dearer") if batch else pytest.warns(StoppedEarly, match="dearer"):
        ask(**settings)
    assert service.bill < 6.1
    with pytest.raises(InputError, match="will cost about"):
        ask(**settings)
    assert ask(max_cost=100, **settings).complete


def test_an_unpriced_remote_run_asks_first_and_tells_its_tokens(ask, service, monkeypatch):
    monkeypatch.setattr(Endpoint, "local", False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with pytest.raises(InputError, match=r"No price is known .* -M price="):
        ask(options={"price": None})
    assert not service.calls
    monkeypatch.setattr(sys, "stdin", Terminal("y\n"))
    summary = ask(options={"price": None}).summary
    assert summary["spent_now"] is None
    tokens = f"{summary['usage']['input']:,} input and {summary['usage']['output']} output tokens"
    assert costs.of_run(summary) == [f"Spent now: unknown, for 4 calls with {tokens}."]


def test_an_error_carries_what_was_spent(ask, service):
    service.price = (100, 100)
    service.fault = lambda call: "no credit" if service.answered else None
    with pytest.raises(RunError, match="no credit") as error:
        ask(tokens="2K,3K", concurrency=1)
    assert f"Spent now: ${service.bill:.2f}." in str(error.value) and service.bill > 0.1


def test_the_spot_check_is_planned_and_billed_at_a_hundredth_of_the_run(ask, service):
    settings = {"tokens": "300,8K", "items": 20}
    whole = ask(**settings).summary["cost"]
    service.bill, service.calls = 0, []
    planned = ask(options=CHECKED, do=plan, **settings)
    again = ask(options=CHECKED, **settings).summary
    assert 2 < len(service.calls) == planned["spot_check_calls"] == again["spot_check"]["calls"] < 10
    assert all(len(call.prompt) < 3000 for call in service.calls) and 0.007 * whole < service.bill <= 0.01 * whole
    assert again["spent_now"] == pytest.approx(service.bill) == pytest.approx(planned["cost"], rel=0.05)


@pytest.mark.parametrize("batch", [False, True])
def test_a_server_that_was_swapped_under_its_name_is_refused(batch, ask, service):
    ask(items=12, batch=batch)
    service.answer = lambda prompt: "1234"
    with pytest.raises(InputError, match=r"has changed.* Spent now: \$0\.0"):
        ask(options=CHECKED, items=12, batch=batch)


@pytest.mark.parametrize("obstacle", ["cap", "bad key", "server error"])
def test_a_spot_check_that_cannot_be_made_lets_nothing_be_added(obstacle, ask, service):
    first = ask()
    service.fault = lambda call: obstacle
    settings = {"options": CHECKED | {"retries": 0}, "max_cost": 0 if obstacle == "cap" else 1}
    asked = {call.prompt for call in service.calls}
    again = ask(**settings)
    assert again.complete and again.rows == first.rows and "were not checked" in again.summary["caveats"][0]
    with pytest.raises(RunError, match={"cap": "cap of", "bad key": "refused"}.get(obstacle, "spot check")):
        ask(tokens="300,400", **settings)
    assert {call.prompt for call in service.calls} == asked


def test_the_third_call_of_forty_cents_is_never_sent(sdk, ask, service):
    service.price, service.delay = (100, 100), 0.02
    run = ask(sdk, tokens="4K", items=10, max_cost=1, concurrency=8)
    assert len(service.calls) == len(run.rows) == 2 and "cap of $1" in run.summary["stopped"]


def test_a_cap_too_low_for_one_item_buys_nothing(ask, service):
    with pytest.raises(RunError, match="one more item could cost"):
        ask(tokens="1K,9K", max_cost=0.01)
    assert not service.calls


@pytest.mark.parametrize(("share", "batch", "ratio"), [(1, False, 1), (10, False, 1.4), (10, True, 1)])
def test_a_capped_run_leaves_complete_pairs_and_continues(share, batch, ratio, ask, service, count):
    service.count = lambda text: int(count(text) * ratio)
    settings = {"tokens": "1500,3K", "decoys": 9, "items": 30, "share": share, "arms": "raw,oracle", "batch": batch}
    cap, sizes = 0.035 if batch else 0.08, []
    for _ in range(8):
        service.bill = 0
        run = ask(options=UNCHECKED | NO_ROOM, max_cost=cap, **settings)
        assert service.bill <= cap and set(Counter(row["item"] for row in run.rows).values()) == {4}
        sizes.append(len(run.rows))
        if run.complete:
            break
    assert len(sizes) > 1 and sizes == sorted(set(sizes)) and sizes[-1] == 120
    assert max(Counter(call.prompt for call in service.calls).values()) == 1


@pytest.mark.parametrize("seed", range(4))
def test_the_cap_holds_when_billed_calls_break_off_and_the_model_thinks(sdk, seed, ask, service):
    draw, faults = random.Random(seed), ["stream ends early", "connection drops", "throttled", None, None]
    service.fault, service.thinking = lambda call: draw.choice(faults), 300 * (seed % 2)
    run = ask(sdk, {"thinking_tokens": 400}, tokens="1K,2K", items=100, max_cost=0.15, concurrency=32)
    assert 0.075 < service.bill <= 0.15 and run.summary["service"]["possibly_billed_now"] > 0


@pytest.mark.parametrize("silent", ["breaks off", "gives no usage"])
def test_the_cap_holds_when_long_thinking_goes_unreported(silent, ask, service):
    service.thinking = 8000
    if silent == "breaks off":
        service.fault = lambda call: "connection drops"
    else:
        service.reports_usage = lambda call: False
    with suppress(RunError):
        ask(options={"effort": "low"}, items=30, max_cost=0.3)
    assert 0.2 < service.bill <= 0.3


def test_the_cap_holds_where_every_prompt_is_written_to_the_cache(ask, service):
    service.writes_all, service.delay = True, 0.05
    ask(tokens="2K", items=40, max_cost=0.1, concurrency=32)
    assert 0.08 < service.bill <= 0.1


def test_a_prompt_that_two_arms_make_is_not_a_shared_haystack(ask):
    run = ask(tokens="2K", arms="raw,bm25:5000", max_cost=1)
    assert run.summary["calls_now"] == 4 and run.summary["usage"]["cache_write"] == 0


def test_chores_are_under_the_cap(service, tmp_path):
    study = {"generator": "selection", "context": "memory", "arms": "random", "items": 30}
    options = NO_ROOM | {"price": 10}
    with pytest.raises(RunError, match="cap"):
        poisoncurve.run(study, "openai/m", tmp_path, base_url=service.url, model_options=options, max_cost=0.01)
    assert 0 < len(service.calls) < 30


def test_one_haystack_is_finished_before_the_next_is_begun(ask, service):
    ask(tokens="2K", decoys=9, items=40, share=10, concurrency=1)
    assert len(list(itertools.groupby(call.parts[0] for call in service.calls))) == 4


def test_a_failed_first_question_does_not_make_the_others_all_write(ask, service):
    ask(items=1)  # from here on, calls go in parallel
    faults, service.delay = iter([None, "invalid"]), 0.02
    service.fault = lambda call: next(faults, None)
    run = ask(tokens="2K", decoys=9, items=20, share=10)
    assert sum(row["usage"]["cache_write"] > 0 for row in run.rows) == 2


def test_the_others_do_not_wait_past_the_life_of_the_cache(ask, service, monkeypatch):
    monkeypatch.setattr(live, "CACHE_SECONDS", 0.5)
    second, asked = threading.Event(), Counter()

    def slow(prompt):  # the first question on the long haystack is answered only once the second has come
        if len(prompt) > 5000:
            asked["long"] += 1
            return str(second.wait(20) if asked["long"] == 1 else second.set())
        return "0"

    service.answer = slow
    assert ask(tokens="200,2K", items=2, share=2, concurrency=2).rows[2]["reply"] == "True"


def test_a_full_disk_wastes_only_the_calls_in_flight(ask, service, monkeypatch):
    stored, put = [], Store.put

    def slow_then_full(store, key, reply):
        time.sleep(0.02)  # the server is faster than the disk
        if len(stored) == 10:
            raise RunError("The disk is full.")
        stored.append(put(store, key, reply))

    monkeypatch.setattr(Store, "put", slow_then_full)
    with suppress(RunError):
        ask(items=60, concurrency=4)
    assert 10 < len(service.calls) <= 10 + 4
