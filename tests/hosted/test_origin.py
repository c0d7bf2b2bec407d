"""What answered: the model and the provider that the server names."""

import pytest

from poisoncurve import RunError
from poisoncurve.adapters import open_model
from poisoncurve.records import EMPTY, Request
from poisoncurve.runner.store import Store


@pytest.mark.parametrize("way", ["streamed", "whole", "batch"])
def test_a_reply_has_the_names_that_the_server_gave(sdk, way, ask, service):
    service.model, service.provider = "stand-in-2027-01-01", "Acme"
    service.rejects = ("stream",) if way == "whole" else ()
    rows = ask(sdk, batch=way == "batch").rows
    assert {(row["served_model"], row["provider"]) for row in rows} == {("stand-in-2027-01-01", "Acme")}


def test_results_that_the_first_release_left_unchecked_are_collected(sdk, ask, service):
    service.batch_fault = lambda step: "server error" if step == "poll" else None
    with pytest.raises(RunError, match="Run again"):
        ask(sdk, {"retries": 0}, items=6, batch=True)
    service.batch_fault = lambda step: None
    with Store(ask(sdk, items=2, batch=True).folder) as store:
        left = store.note("unchecked")
        store.set_note("unchecked", {key: [done[:4], order[:5]] for key, (done, order) in left.items()})
    run = ask(sdk, items=6, batch=True)
    assert len(left) == 4 and len(service.batches) == 1 and all(row["correct"] for row in run.rows)


def test_asking_now_sends_no_batch(sdk, service, count, tmp_path):
    model = open_model(f"{sdk}/stand-in", {"base_url": service.url, "batch": True})
    requests = [Request("", f"Question {number}?", EMPTY, "", 16, 4) for number in range(3)]
    with Store(tmp_path) as store:
        model.attach(store, count)
        replies = dict(model.ask_now(requests))
        list(model.close())
    assert [replies[request].text for request in requests] == ["I do not know."] * 3 and not service.batches
