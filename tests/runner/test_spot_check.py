"""What answered: the names that a server gives, and the check before its stored replies are reused."""

import itertools
import json
import random
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import poisoncurve
from benchmarks.spot_check import Server, simulate
from poisoncurve import InputError, RunError
from poisoncurve.adapters import Model
from poisoncurve.evaluators.exchangeability import p_value
from poisoncurve.records import Haystack, Reply
from poisoncurve.reporting import costs
from poisoncurve.runner import survey

STUDY = {"generator": "needle", "tokens": [200, 600], "decoys": 3, "items": 24}


def right(request):
    return f"Answer: {request.instance.answers[0]}" if request.instance else "A worked solution."


def wrong(request):
    return "Answer: 1"


class Served(Model):
    served = free = True

    def __init__(self, answer=right, says="", provider=lambda: "", spot_check=True):
        super().__init__("served/model", variant={})
        self.answer, self.says, self.provider, self.spot_check = answer, says, provider, spot_check
        self.asked = []

    def complete(self, requests):
        for request in requests:
            self.asked.append(request)
            text = self.answer(request)
            named = {"served_model": self.says, "provider": self.provider()}
            yield request, text if isinstance(text, Reply) else Reply(text, **named)


@pytest.fixture
def run(tmp_path):
    return lambda model, study=STUDY, **settings: poisoncurve.run(study, model, tmp_path, report=False, **settings)


def contents(folder):
    with closing(sqlite3.connect(folder / "replies.sqlite")) as db:
        replies = db.execute("SELECT * FROM replies").fetchall()
    return replies, [(folder / name).read_bytes() for name in ("trials.jsonl", "summary.json", "study.yaml")]


def test_an_unchanged_model_costs_the_ten_cheapest_prompts(run):
    first, model = run(Served(says="m-1")), Served(says="m-1")
    again = run(model)
    assert len(model.asked) == len(set(model.asked)) == 10 and max(one.tokens for one in model.asked) <= 200
    assert again.rows == first.rows and again.summary["caveats"] == [] and again.summary["served_models"] == {"m-1": 48}
    assert again.summary["reused"] == first.summary["received"] and first.summary["reused"]["replies"] == 0
    assert "A spot check of 10 prompts got the same replies" in costs.of_run(again.summary)[0]


@pytest.mark.parametrize("tokens", [[200, 600], [200, 600, 900]], ids=["repeated", "a rung added"])
@pytest.mark.parametrize("changed", [{"answer": wrong}, {"says": "m-2"}], ids=["replies", "name"])
def test_a_changed_model_is_refused_and_the_folder_is_untouched(changed, tokens, run, tmp_path):
    run(Served(says="m-1"))
    before, model = contents(tmp_path), Served(**changed)
    with pytest.raises(InputError, match=r"another --out, .* -M spot_check=false"):
        run(model, tokens=tokens)
    assert contents(tmp_path) == before and len(model.asked) <= 20


def test_a_change_of_name_in_mid_run_is_refused_and_not_stored(run):
    def swapped_at_the_ninth_call(request):
        model.says = "m-1" if len(model.asked) < 9 else "m-2"
        return right(request)

    model = Served(swapped_at_the_ninth_call)
    with pytest.raises(InputError, match="answers as 'm-2', but this folder has replies from 'm-1'"):
        run(model)
    summary = run(Served(says="m-1")).summary
    assert len(model.asked) == 9 and summary["served_models"] == {"m-1": 48} and summary["reused"]["replies"] == 8


def test_going_on_without_the_check_names_the_models_and_no_path(run):
    run(Served(says="/home/ann/models/big-f16.gguf"), items=12)
    summary = run(Served(says="org/big-q4", spot_check=False)).summary
    assert summary["served_models"] == {"big-f16.gguf": 24, "org/big-q4": 24} and "/home" not in json.dumps(summary)
    models, unchecked = summary["caveats"]
    assert "big-f16.gguf (24)" in models and "org/big-q4 (24)" in models and "was turned off" in unchecked


def test_replies_that_were_joined_without_a_check_keep_their_caveat(run):
    run(Served(), tokens=600)
    assert run(Served(wrong), tokens=200).summary["caveats"] == []
    assert "no spot check" in run(Served(wrong)).summary["caveats"][0]


def test_several_providers_give_a_caveat(run):
    summary = run(Served(provider=itertools.cycle(["North", "South", ""]).__next__)).summary
    assert summary["providers"] == {"North": 16, "South": 16} and "2 providers" in summary["caveats"][0]


def test_one_changed_reply_leaves_a_caveat_and_is_not_replaced(run):
    def one_differs(request):
        return wrong(request) if request.prompt_hash == model.asked[0].prompt_hash else right(request)

    first, model = run(Served()), Served(one_differs)
    again = run(model)
    assert again.rows == first.rows and "may have changed" in again.summary["caveats"][0]


def test_a_model_whose_wording_always_varies_is_told_by_its_answers(run):
    def wordy(answer):
        return lambda request: f"{''.join(draw.choices('abcdefgh', k=9))}.\n{answer(request)}"

    draw = random.Random(0)
    run(Served(wordy(right)))
    again = run(Served(wordy(right))).summary
    assert again["spot_check"] == {"verdict": "within noise", "prompts": 10, "calls": 20} and not again["caveats"]
    with pytest.raises(InputError, match="has changed"):
        run(Served(wordy(wrong)))


def test_thinking_is_not_compared(run):
    run(Served(lambda request: f"<think>One way.</think>{right(request)}"))
    again = run(Served(lambda request: f"<think>Another.</think>{right(request)}"))
    assert again.summary["spot_check"]["verdict"] == "same"


def test_a_cut_reply_is_compared_by_its_start_and_whole_ones_are_preferred(run):
    def cut(request):
        return Reply(f"{right(request)}\nThat is beca", "length")

    run(Served(cut), items=5)
    assert run(Served(lambda request: f"{right(request)}\nThat is because."), items=10).complete
    model = Served(lambda request: f"{right(request)}\nThat is because.")
    assert run(model, items=10).summary["spot_check"]["verdict"] == "same"
    assert all(int(request.instance.item) >= 5 for request in model.asked)


def test_undated_replies_are_checked_too(run, tmp_path):
    run(Served())
    with closing(sqlite3.connect(tmp_path / "replies.sqlite")) as db, db:
        db.execute("UPDATE replies SET reply = json_remove(reply, '$.received', '$.served_model', '$.provider')")
    assert costs.of_run(run(Served(says="m-1")).summary)[0].startswith("Reused 48 stored replies, undated")
    with pytest.raises(InputError, match="has changed"):
        run(Served(wrong))


def test_what_a_model_wrote_for_the_trials_is_checked(run):
    study = {"generator": "selection", "context": "memory", "arms": "random", "items": 4}
    run(Served(), study)
    with pytest.raises(InputError, match="has changed"):
        run(Served(lambda request: "Something else."), study)


def test_a_server_that_is_down_gives_the_stored_results_and_nothing_new(run):
    def down(request):
        raise RunError("Cannot reach http://private.example.")

    first, model = run(Served()), Served(down)
    again = run(model)
    assert again.complete and again.rows == first.rows and "private" not in json.dumps(again.summary)
    assert "were not checked" in again.summary["caveats"][0]
    with pytest.raises(RunError, match="Cannot reach"):
        run(model, tokens=[200, 600, 900])
    assert len(model.asked) == 2


def test_the_check_of_a_paid_adapter_is_under_the_cap(run):
    def paid(answer):
        model = Served(lambda request: Reply(answer(request), cost=1.0))
        model.free = False
        return model

    run(paid(right))
    assert run(paid(right)).summary["spent_now"] == 2
    model = paid(wrong)
    assert "were not checked" in run(model, max_cost=5).summary["caveats"][0] and len(model.asked) == 5


def test_finding_the_cheapest_renders_no_dear_prompt(run, monkeypatch):
    run(Served())
    rendered, render = [], Haystack.render
    monkeypatch.setattr(survey, "_KEPT_BYTES", 0)
    monkeypatch.setattr(Haystack, "render", lambda haystack: rendered.append(haystack) or render(haystack))

    def long_prompts_rendered(model):
        rendered.clear()
        run(model)
        return sum(len(render(haystack)) > 1500 for haystack in rendered)

    assert long_prompts_rendered(Served()) == long_prompts_rendered(Served(spot_check=False)) >= 24


@pytest.mark.parametrize("seed", range(5))
def test_the_p_value_equals_enumeration(seed):
    rows = np.random.default_rng(seed).integers(0, 5, (5, 4)).tolist()
    sums = [sum(choice) for choice in itertools.product(*rows)]
    assert p_value(rows) == pytest.approx(np.mean(np.array(sums) >= sum(row[0] for row in rows)))


def test_noise_is_seldom_refused_and_a_change_nearly_always():
    noisy = Server(slips=0.2, rewords=0.3)
    assert simulate(noisy, noisy, 10, 300)[0]["changed"] <= 3
    assert simulate(noisy._replace(slips=0.05), noisy._replace(slips=0.05, moved=1), 10, 30)[0]["changed"] >= 29
