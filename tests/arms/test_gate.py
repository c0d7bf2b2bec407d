import json
import re

import numpy as np
import pytest

import poisoncurve
from poisoncurve.errors import InputError
from poisoncurve.evaluators.outcomes import judge
from poisoncurve.records import Reply
from poisoncurve.retrieval import register_scorer, registry
from poisoncurve.runner.recall import measure_recall
from poisoncurve.study import load_study
from tests import hotpot


@pytest.fixture(autouse=True)
def no_scorer_left_behind(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def run(keys, out, **changes):
    return poisoncurve.run(keys, "sim/a", out, report=False, progress=False, **changes)


def test_a_gate_restores_source_order_in_the_same_prompt(tmp_path):
    register_scorer("picky", lambda question, texts: [{7: 3, 1: 2, 4: 1}.get(n, 0) for n in range(len(texts))])
    study = load_study(hotpot.study(tmp_path, arms="raw,picky:3,bm25:999"))
    instance = next(study.task.instances(study.task.conditions[0]))
    raw, gated, everything = (next(arm.ask(instance)) for arm in study.build_arms().values())
    assert gated.haystack.texts() == [instance.haystack[at].text for at in (1, 4, 7)]
    assert re.findall(r"Document (\d+):", gated.prompt) == ["1", "2", "3"]
    assert (gated.system, gated.head, gated.tail, gated.max_tokens) == (raw.system, raw.head, raw.tail, raw.max_tokens)
    assert gated.tokens == study.task.tokenizer.count_whole(gated.prompt)
    assert everything.prompt_hash == raw.prompt_hash


def test_a_scorer_sees_only_text_and_each_instance_once(tmp_path):
    seen = []
    register_scorer("spy", lambda *given: seen.append(given) or np.zeros(len(given[1])))
    run(hotpot.study(tmp_path, arms="spy:2,spy:5,spy:2+quote", repeats=2), tmp_path / "run")
    assert len(seen) == 8
    assert all(type(question) is str and {type(text) for text in texts} == {str} for question, texts in seen)


def test_auto_is_the_smallest_k_that_meets_the_target_on_the_development_split(tmp_path):
    keys = hotpot.study(tmp_path, documents=[10, 80], dev_items=12, recall_target=0.75)
    ks = [row["k"] for row in measure_recall(load_study(keys, {"arms": "bm25:auto"}))]
    for number, k in enumerate(ks):
        study = load_study(keys, {"arms": f"bm25:{k - 1},bm25:{k}"})
        dev = list(study.task.instances(study.task.conditions[number], "dev", 12))
        below, at = (
            sum(len(next(arm.ask(one)).instance.gold) == 2 for one in dev) for arm in study.build_arms().values()
        )
        assert below < 9 <= at
    assert ks[0] < ks[1]
    once = measure_recall(load_study(keys, {"arms": "bm25:auto", "auto_k": "once", "items": 3}))
    assert [row["k"] for row in once] == [ks[1]] * 2
    for changes, advice in (({"dev_items": 13}, "--set dev_items=12"), ({"held_out": 0}, "--set held_out=0.2")):
        with pytest.raises(InputError, match=advice):
            measure_recall(load_study(keys, {"arms": "bm25:auto", **changes}))


def test_adding_an_arm_reuses_replies_and_recall_agrees_with_the_run(tmp_path, cli):
    keys = hotpot.study(tmp_path, items=20)
    assert run(keys, tmp_path / "run").summary["calls_now"] == 20
    both = run(keys, tmp_path / "run", arms="raw,random:15")
    assert both.summary["calls_now"] == 20
    (tmp_path / "s.yaml").write_text(json.dumps(keys))
    (row,) = json.loads(cli("recall", "s.yaml", "--set", "arms=raw,random:15+quote", "--json").out)
    assert (row["arm"], row["k"], row["condition"]["tokens"]) == ("random:15", 15, 1000)
    assert 0 < row["recall"] == both.summary["cells"][1]["recall"]["value"] < 1
    assert "hop:2" in cli("recall", "s.yaml", "--set", "arms=hop:2").out
    assert "no gate" in cli("recall", "s.yaml").err


@pytest.mark.parametrize("name", ["bm25:0", "bm25:-1", "bm25:1.5", "bm52:16", "bm25:4+quote+verify", "+quote"])
def test_bad_arm_names(name):
    with pytest.raises(InputError, match="Unknown arm"):
        load_study("multihop", {"arms": name})


def test_compression_meets_its_budget_and_counts_lost_sentences_as_misses(tmp_path):
    register_scorer("blind", lambda question, texts: [float("It is by" not in text) for text in texts])
    study = load_study(hotpot.study(tmp_path, arms="hop:4", gate_tokens=70))
    for instance in study.task.instances(study.task.conditions[0]):
        request = next(study.build_arms()["hop:4"].ask(instance))
        assert 35 < study.task.tokenizer.count_whole(request.haystack.render()) <= 70
        for sentence in re.findall(r"[^.\n]+\.", request.haystack.render()):
            assert sentence.strip() in instance.haystack.render()

    def recall(arm, budget):
        return measure_recall(load_study(hotpot.study(tmp_path, documents=2, arms=arm, gate_tokens=budget)))[0][
            "recall"
        ]

    assert (recall("blind:2", 500), recall("blind:2", 30)) == (1, 0)


@pytest.mark.parametrize(
    "keys",
    [
        {"generator": "needle", "sentences": 30, "decoys": 3, "evidence": 2},
        {"generator": "confusability", "records": 12},
        {"generator": "multihop", "documents": 20, "hops": 3},
    ],
    ids=lambda keys: keys["generator"],
)
def test_every_arm_on_each_generator(tmp_path, keys):
    arms = "raw,oracle,closed-book,bm25:3,hop:auto,random:2,hop:8+quote,raw+quote,hop:8+verify,raw+verify"
    finished = run(keys, tmp_path, arms=arms, items=6, dev_items=4, calibration_items=4)
    accuracy = {cell["arm"]: cell["accuracy"]["value"] for cell in finished.summary["cells"]}
    assert finished.complete and accuracy["closed-book"] == 0
    assert min(accuracy["hop:8+quote"], accuracy["raw+quote"], accuracy["raw+verify"]) > 0


@pytest.mark.parametrize(
    ("reply", "outcome", "em"),
    [
        ("the **{}**.", "correct", 1),
        ("Answer: {}", "correct", 1),
        ("\\boxed{{{}}}", "correct", 1),
        ("It is in {}.", "correct", 0),
        ("‘{}’", "correct", 0),
        ("{}s", "wrong", 0),
        ("", "abstained", 0),
    ],
)
def test_official_em_stands_beside_an_outcome_that_ignores_style(tmp_path, reply, outcome, em):
    task = load_study(hotpot.study(tmp_path)).task
    instance = next(task.instances(task.conditions[0]))
    verdict = judge(Reply(reply.format(instance.answers[0])), instance)
    assert (verdict.outcome, verdict.scores["em"], verdict.scores["contains"]) == (outcome, em, verdict.correct)
