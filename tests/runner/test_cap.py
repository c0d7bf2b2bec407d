"""The cap and the plan for models that report their own costs: plugged-in adapters and functions."""

import itertools
import math
import random
import time
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest

import poisoncurve
from poisoncurve import InputError, RunError
from poisoncurve.adapters import Model
from poisoncurve.errors import StoppedEarly
from poisoncurve.records import Reply, Usage
from poisoncurve.reporting import costs

NEEDLE = {"generator": "needle", "tokens": 200, "decoys": [0, 3], "items": 12, "max_output_tokens": 16}
LADDER = NEEDLE | {"tokens": [3000, 200, 800], "decoys": 3}
SEVERAL_CALLS = NEEDLE | {"arms": "bm25:4+quote,bm25:4+verify"}
CHORES = {"generator": "selection", "context": "memory", "arms": "random", "items": 6}


class Paid(Model):
    """An adapter as the manual shows one. `tariff` gives a call's dollars."""

    def __init__(self, tariff=lambda request: 1.0, appetite=1):
        super().__init__("paid/model", variant={})
        self.tariff, self.appetite = tariff, appetite
        self.charges, self.asked = [], []

    def complete(self, requests):
        for request in requests:
            self.asked.append(request)
            self.charges.append(self.tariff(request))
            yield request, Reply("Answer: 1", cost=self.charges[-1])


def capped(study, model, out, cap, **options):
    """The run, or None if the cap left it no complete item."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", StoppedEarly)
        try:
            return poisoncurve.run(study, model, out, max_cost=cap, report=False, progress=False, **options)
        except RunError as error:
            assert "cap of" in str(error)
            return None


@pytest.mark.parametrize("appetite", [1, 64])
@pytest.mark.parametrize("study", [NEEDLE, LADDER, SEVERAL_CALLS, CHORES], ids=["one", "ladder", "several", "chores"])
def test_a_dollar_a_call_under_a_cap_of_two(study, appetite, tmp_path):
    model = Paid(appetite=appetite)
    capped(study, model, tmp_path, 2)
    assert 1 <= sum(model.charges) <= 2


@pytest.mark.parametrize("seed", range(12))
def test_the_cap_holds_under_any_tariff_and_leaves_complete_items(seed, tmp_path):
    draw = random.Random(seed)
    tariff = [
        lambda request: 0.1,
        lambda request: request.tokens / 10_000,
        lambda request: 0.05 + request.tokens / 20_000,
        lambda request: (request.tokens + 5 * draw.randint(1, request.max_tokens)) / 10_000,
    ][seed % 4]
    model, cap = Paid(tariff, appetite=draw.choice([1, 4, 64])), draw.uniform(2, 3.5)
    run = capped(LADDER | {"share": draw.choice([1, 3])}, model, tmp_path, cap)
    assert cap / 2 < sum(model.charges) <= cap and model.asked[0].tokens <= 200
    assert set(Counter(row["item"] for row in run.rows).values()) == {3} and len(run.rows) == len(model.charges)
    assert run.summary["spent_now"] == pytest.approx(sum(model.charges)) and "cap of" in run.summary["stopped"]


def test_a_cap_that_just_fits_is_used_up(tmp_path):
    assert capped(NEEDLE, Paid(lambda request: 0.1), tmp_path, 2.4).complete


def test_a_long_prompt_is_judged_by_a_short_one_and_by_stored_replies(tmp_path):
    first, second = (Paid(lambda request: request.tokens / 1000) for _ in range(2))
    with pytest.raises(RunError, match=r"next call could cost .* Spent now: \$0\.\d\d\.$"):
        poisoncurve.run(LADDER, first, tmp_path, max_cost=2)
    assert [round(request.tokens, -2) for request in first.asked] == [200, 800]
    assert capped(LADDER, second, tmp_path, 2) is None and not second.asked


def test_a_cap_of_nothing_sends_nothing_unless_the_model_is_free(tmp_path):
    model = Paid()
    assert capped(NEEDLE, model, tmp_path / "paid", 0) is None and not model.asked
    assert capped(NEEDLE, "sim/a", tmp_path / "sim", 0).complete
    assert capped(NEEDLE, lambda messages: "1", tmp_path / "function", 0, model_options={"price": 0}).complete


@pytest.mark.parametrize("concurrency", [1, 16])
def test_a_function_that_reports_its_cost(concurrency, tmp_path):
    calls = []

    def function(messages):
        calls.append(1)
        return Reply("1", cost=0.5)

    run = capped(NEEDLE, function, tmp_path, 5, model_options={"concurrency": concurrency})
    assert len(calls) == len(run.rows) == 10
    assert costs.of_run(run.summary) == ["Spent now: $5.00. Cost to reproduce: $5.00."]


def test_a_stated_price_plans_and_guards_the_first_call(tmp_path):
    calls = []

    def function(messages):
        calls.append(1)
        return Reply("1", usage=Usage(input=210, output=2))

    options = {"model_options": {"price": "5000,5000"}}
    planned = poisoncurve.plan(NEEDLE, function, tmp_path, **options)
    assert capped(NEEDLE, function, tmp_path, 1, **options) is None and not calls
    run = capped(NEEDLE, function, tmp_path, 100, **options)
    assert run.summary["cost"] == pytest.approx(24 * 1.06) == pytest.approx(planned["cost"], rel=0.1)


@pytest.mark.parametrize("result", ["1", Reply("1"), Reply("1", cost=math.nan), Reply("1", cost=-1.0)], ids=repr)
def test_a_cap_is_refused_where_no_cost_can_be_known(result, tmp_path):
    calls = []
    with pytest.raises(InputError, match="A cap needs the cost of every call"):
        capped(NEEDLE, lambda messages: calls.append(1) or result, tmp_path, 2, model_options={"concurrency": 8})
    assert len(calls) == 1


def test_a_model_that_stops_reporting_costs_stops_a_capped_run(tmp_path):
    model = Paid(lambda request: 1.0 if len(model.asked) < 6 else None)
    run = capped(NEEDLE, model, tmp_path, 100)
    assert len(model.asked) == 6 and "A cap needs" in run.summary["stopped"] and run.summary["spent_now"] is None
    assert costs.of_run(run.summary) == ["Spent now: at least $5.00, as some replies had no cost."]


@pytest.mark.parametrize(
    ("answers", "failure", "cap", "expected"),
    [
        (0, Reply("", "error", cost=1.0), 1.5, 1),
        (2, Reply("", "error", cost=1.0), 6, 6),
        (2, ValueError("perhaps after the paid call"), 6, 6),
        (0, ValueError("so no price is ever shown"), 100, 3),
    ],
)
def test_failed_calls_count(answers, failure, cap, expected, tmp_path):
    calls = []

    def function(messages):
        calls.append(1)
        if len(calls) <= answers:
            return Reply("1", cost=1.0)
        if isinstance(failure, Exception):
            raise failure
        return failure

    with suppress(RunError), warnings.catch_warnings(action="ignore"):
        poisoncurve.run(NEEDLE, function, tmp_path, max_cost=cap, report=False)
    assert len(calls) == expected


def test_a_reply_with_a_bad_field_is_refused(tmp_path):
    with pytest.raises(InputError, match="bad cost"):
        poisoncurve.run(NEEDLE, lambda messages: Reply("1", cost="cheap"), tmp_path)


def test_the_plan_learns_the_price_and_never_takes_unknown_for_free(tmp_path):
    model = Paid(lambda request: request.tokens / 1000)
    unknown = poisoncurve.plan(LADDER, model, tmp_path)
    assert unknown["cost"] is None and "unknown" in str(costs.of_plan(unknown))
    assert poisoncurve.plan(LADDER, "sim/a", tmp_path)["cost"] == 0
    capped(LADDER, model, tmp_path, None, items=1)
    planned = poisoncurve.plan(LADDER, model, tmp_path)
    assert planned["calls"] == planned["follow_ups_at_most"] == 33 and planned["retries_at_most"] == 66
    assert planned["cost"] == pytest.approx(capped(LADDER, model, tmp_path, None).summary["spent_now"], rel=0.01)
    assert planned["cost_at_most"] > 2 * planned["cost"] and "stored replies" in str(costs.of_plan(planned))


@pytest.mark.parametrize("ending", [KeyboardInterrupt, ZeroDivisionError])
def test_the_spend_is_printed_however_a_run_ends(ending, tmp_path, capsys):
    def tariff(request):
        if len(model.charges) == 3:
            raise ending
        return 1.0

    model = Paid(tariff)
    with pytest.raises(ending):
        poisoncurve.run(NEEDLE, model, tmp_path)
    assert capsys.readouterr().err == "Spent now: $3.00.\n"
    poisoncurve.run(NEEDLE, Paid(), tmp_path, report=False)
    assert "$21.00" in capsys.readouterr().err


class Roundabout(Paid):
    """It is cut off at first, and then names several candidates, so each trial needs a retry and a follow-up."""

    def complete(self, requests):
        for request, reply in super().complete(requests):
            if request.purpose == "task":
                reply = replace(reply, text="Let me look through", stop="length")
            elif request.purpose == "retry":
                reply = replace(reply, text=f"I see 1111 there, and then I see {request.instance.answers[0]}.")
            yield request, reply


@pytest.mark.parametrize("appetite", [1, 64])
def test_retries_and_follow_ups_are_planned_and_capped(appetite, tmp_path):
    model = Roundabout(lambda request: (request.tokens + request.max_tokens) / 1000, appetite)
    model.retry_tokens = 100
    capped(NEEDLE, model, tmp_path, 0.3)
    planned = poisoncurve.plan(NEEDLE, model, tmp_path)
    assert (len(model.asked), planned["calls"], planned["follow_ups_at_most"]) == (1, 24, 24)  # a retry is due
    for _ in range(12):
        before = sum(model.charges)
        run = capped(NEEDLE, model, tmp_path, 6)
        assert sum(model.charges) - before <= 6
        if run and run.complete:
            break
    # An item's two replies are alike, so they share a follow-up.
    assert Counter(request.purpose for request in model.asked) == {"task": 24, "retry": 24, "follow-up": 12}
    assert 6 < sum(model.charges) <= planned["cost_at_most"]


@pytest.mark.parametrize("share", [1, 6])
@pytest.mark.parametrize(("free_calls", "cap", "spent"), [(0, 2.5, 2), (0, 0.5, 1), (3, 0.5, 1)])
def test_a_reported_cost_cancels_free(free_calls, cap, spent, share, tmp_path):
    model = Paid(lambda request: float(len(model.asked) > free_calls), appetite=64)
    model.free = True
    capped(NEEDLE, model, tmp_path, cap, share=share)
    assert sum(model.charges) == spent  # only the call that shows a price can pass the cap
    assert poisoncurve.plan(NEEDLE, model, tmp_path, share=share)["cost"] > 0


def test_a_reported_cost_cancels_a_price_of_nothing(tmp_path):
    options = {"price": 0, "concurrency": 16}
    run = capped(NEEDLE, lambda messages: Reply("1", cost=1), tmp_path, 4, model_options=options)
    assert run.summary["spent_now"] == 4 and len(run.rows) == 4


@pytest.mark.parametrize(("early", "cap"), [(0.0, 2), (0.1, 5), (0.1, 9)])
def test_few_calls_are_out_when_the_price_jumps(early, cap, tmp_path):
    numbers = itertools.count()

    def function(messages):
        cost = early if next(numbers) < 20 else 1.0
        time.sleep(0.005)
        return Reply("1", cost=cost)

    run = capped(NEEDLE, function, tmp_path, cap, items=24, model_options={"concurrency": 16})
    assert 20 * early < run.summary["spent_now"] <= cap
