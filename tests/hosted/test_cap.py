"""The cap, against servers that do not say or do what a cap relies on."""

from contextlib import suppress

import pytest

from benchmarks.service.state import look_up
from poisoncurve import InputError, RunError

NO_RETRY = {"retry_tokens": 0}


def test_a_cap_needs_a_price_on_this_machine_too(sdk, ask, service):
    with pytest.raises(InputError, match=r"-M price=IN,OUT.*-M price=0"):
        ask(sdk, {"price": None}, max_cost=1)
    assert not service.calls
    assert ask(sdk, {"price": 0}, max_cost=1).complete and ask(sdk, {"price": None}, items=6).complete


@pytest.mark.parametrize("usage", [True, False], ids=["usage", "no usage"])
@pytest.mark.parametrize("from_characters", [0, 1600], ids=["always", "at length"])
def test_the_cap_holds_where_the_output_limit_is_ignored(sdk, from_characters, usage, ask, service):
    service.count, service.delay, service.reports_usage = lambda text: len(text) // 4, 0.01, lambda call: usage
    service.answer = lambda prompt: "So. " * (5000 if len(prompt) > from_characters else 0) + look_up(prompt)
    with suppress(RunError):
        ask(sdk, NO_RETRY, tokens="300,1100", items=40, max_cost=0.6, concurrency=32)
    assert 0.05 < service.bill <= 0.6


@pytest.mark.parametrize("batch", [False, True], ids=["live", "batch"])
def test_the_cap_holds_for_a_dense_tokenizer_without_usage(sdk, batch, ask, service):
    service.count, service.price = lambda text: len(text.encode()), (10, 1)
    service.delay, service.reports_usage = 0.01, lambda call: False
    run = ask(sdk, NO_RETRY, tokens=450, items=80, max_cost=0.4, concurrency=32, batch=batch)
    assert 0.2 < service.bill <= 0.4 and "cap of" in run.summary["stopped"]


def test_few_calls_are_out_when_a_server_begins_to_ignore_the_limit(ask, service):
    service.count, service.price, service.delay = lambda text: len(text) // 4, (10, 50), 0.01
    service.answer = lambda prompt: "So. " * (8000 if len(service.calls) > 7 else 0) + look_up(prompt)
    ask("openai", NO_RETRY, items=40, max_cost=1, concurrency=32)
    assert 0.4 < service.bill <= 1


@pytest.mark.parametrize("batch", [False, True], ids=["live", "batch"])
def test_a_cap_is_used_up_but_for_one_item_and_the_room_of_one_call(batch, ask, service):
    service.price, service.obeys_limit = (10, 50), True
    cap = 0.1 if batch else 0.2
    run = ask(decoys=[0, 1, 2, 3], items=30, max_cost=cap, batch=batch)
    assert 0.65 * cap < service.bill <= cap and "one more item" in run.summary["stopped"]
    assert len(run.rows) == run.summary["calls_now"]
