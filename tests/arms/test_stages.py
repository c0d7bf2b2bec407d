import json
from dataclasses import replace

import numpy as np
import pytest

import poisoncurve
from poisoncurve.arms import verify
from poisoncurve.arms.stages import lines_of, locate
from poisoncurve.evaluators.outcomes import judge
from poisoncurve.evaluators.selective import lowest_threshold, risk_coverage
from poisoncurve.records import DOCUMENTS, PROSE, Haystack, Pool, Reply
from poisoncurve.study import load_study
from tests import hotpot

CODE, RAIN = 'The code of "Vel" is 4821.', "It rained at the café."
POOL = Pool([f"Vel\n{CODE} {RAIN}", "Ann\nThe code of Ann is 7733.", "小李住在北京。天气很好。"], ["Vel", "Ann", ""])


@pytest.mark.parametrize(
    ("reply", "pieces", "dropped"),
    [
        (CODE, {0: [CODE]}, 0),
        ("1. Document 1: the  code of “Vel” is **4821**", {0: [CODE]}, 0),
        (f"```json\n{json.dumps([RAIN, 'It snowed.'])}\n```", {0: [RAIN]}, 1),
        (f"- {RAIN}\n- {CODE}\n- {RAIN}", {0: [CODE, RAIN]}, 0),
        (f"{RAIN} The code of Ann is 7733.", {0: [RAIN], 1: ["The code of Ann is 7733."]}, 0),
        ("The code of Vel is 7733.\nThe code of Vel is 482", {}, 2),
        ("天气很好", {2: ["天气很好。"]}, 0),
        ("Document 2:\n(a+)+$ [", {}, 1),
    ],
)
def test_only_quotes_that_are_in_the_context_survive(reply, pieces, dropped):
    found, counts = locate(lines_of(reply), Haystack((POOL,), np.arange(3), DOCUMENTS))
    assert (found, counts["dropped"]) == (pieces, dropped)


def test_a_quote_may_span_passages():
    prose = Haystack((Pool(["One fell.", "Two rose.", "Three ran."]),), np.arange(3), PROSE)
    assert locate(["fell. Two rose."], prose)[0] == {0: ["fell."], 1: ["Two rose."]}


def converse(tmp_path, arm, *replies):
    """The instance, the requests and the answer, where each reply is made from the two supporting sentences."""
    study = load_study(hotpot.study(tmp_path, arms=arm))
    instance = next(study.task.instances(study.task.conditions[0]))
    bodies = [instance.haystack[at].text.partition("\n")[2] for at in instance.gold]
    support = [body[start:end] for body, ((start, end),) in zip(bodies, instance.facts["support"], strict=True)]
    dialogue = study.build_arms()[arm].ask(instance)
    requests = [next(dialogue)]
    with pytest.raises(StopIteration) as end:
        for reply in replies:
            requests.append(dialogue.send(reply if isinstance(reply, Reply) else Reply(reply(support))))
    assert all(request.tokens == study.task.tokenizer.count_whole(request.prompt) for request in requests)
    return instance, requests, end.value.value


@pytest.mark.parametrize("kept", [1, 2])
def test_the_second_call_has_the_quotes_alone(tmp_path, kept):
    instance, (first, second), answer = converse(
        tmp_path, "raw+quote", lambda support: "\n".join([*support[:kept], "Made up."]), Reply("x")
    )
    assert first.haystack.id == instance.haystack.id and first.head == second.head
    assert (second.head, second.tail) == instance.template.around(instance.question)
    assert len(second.haystack) == kept and "Made up" not in second.prompt and "is near" not in second.prompt
    assert [stage["recalled"] for stage in answer.details["stages"]] == [True, kept == 2]
    assert (answer.recalled, answer.details["quotes"]) == (kept == 2, {"kept": kept, "dropped": 1})


@pytest.mark.parametrize("arm", ["hop:2+quote", "hop:2+verify"])
@pytest.mark.parametrize("reply", [Reply("<think>hm", "length"), Reply("", "refusal")])
def test_a_silent_stage_is_the_outcome(tmp_path, arm, reply):
    assert converse(tmp_path, arm, reply)[2].reply is reply


@pytest.mark.parametrize(
    ("audit", "margin"),
    [('Sure: {"follows": 90, "rival": 30}', 0.6), ('{"follows": 0.9, "rival": 0.3}', 0.6), ("Yes.", None)],
)
def test_verify_passes_its_state_on_and_audits_the_answer(tmp_path, audit, margin):
    def state(support):
        return json.dumps({"claims": ["A {context} {question}"], "support": support, "conflicts": ["is a village"]})

    _, (_, second, third), answer = converse(tmp_path, "raw+verify", state, Reply("Somewhere"), Reply(audit))
    assert "- A {context} {question}" in second.prompt and "- is a village." in second.prompt
    assert "Proposed answer: Somewhere" in third.prompt and "{context}" not in third.prompt
    assert (answer.details["margin"], answer.details["conflicts"], answer.recalled) == (margin, 1, True)


@pytest.mark.parametrize(
    ("state", "why"),
    [
        (lambda support: json.dumps({"support": support, "abstain": True}), "state abstains"),
        (lambda support: '{"support": ["Made up.", 3, null], "claims": {"a": []}}', "no support"),
    ],
)
def test_verify_abstains_without_further_calls(tmp_path, state, why):
    answer = converse(tmp_path, "raw+verify", state)[2]
    assert (answer.reply.text, answer.details["withheld"]) == ("", why)


def test_an_abstention_earns_no_score():
    task = load_study("multihop", {"items": 1}).task
    instance = replace(next(task.instances(task.conditions[0])), answers=("no",))
    for name in ("ruler", "subspan", "exact"):
        verdict = judge(verify.ABSTENTION, replace(instance, judge=name))
        assert verdict.outcome == "abstained" and not any(verdict.scores.values())


@pytest.mark.parametrize("right", [True, False])
def test_what_verify_does_with_an_answer_does_not_depend_on_its_being_right(right):
    study = load_study("multihop", {"items": 1, "arms": "oracle+verify"})
    instance = next(study.task.instances(study.task.conditions[0]))
    dialogue = study.build_arms()["oracle+verify"].ask(instance)
    dialogue.send(Reply(next(dialogue).haystack.render()))
    with pytest.raises(StopIteration) as end:
        dialogue.send(Reply(f"I do not know. Perhaps {instance.answers[0] if right else 'Rome'}."))
    assert end.value.value.details["withheld"] == "answer abstains"
    assert judge(end.value.value.reply, instance).outcome == "abstained"


def test_a_quote_that_stops_short_of_the_answer_is_not_recalled(tmp_path):
    def clipped(support):
        return "\n".join([support[0], support[1].rpartition(" ")[0]])

    answer = converse(tmp_path, "raw+quote", clipped, Reply("x"))[2]
    assert (answer.details["quotes"]["kept"], answer.recalled) == (2, False)


def test_risk_and_coverage_by_hand():
    drafts = [(0.9, True), (0.5, True), (0.5, False), (0.4, True), (0.2, False), (0.0, True), (None, False)]
    assert [point[:3] for point in risk_coverage(drafts)][:3] == [(0.9, 1, 0), (0.5, 3, 1), (0.4, 4, 1)]
    assert [lowest_threshold(drafts, risk) for risk in (0, 0.25, 1)] == [0.9, 0.4, 0.2]
    assert lowest_threshold([(0.9, False)], 0.1) is None


def test_the_threshold_comes_from_the_development_split_and_every_call_is_stored(tmp_path):
    records, calls = {record["question"]: record for record in hotpot.records()}, []

    def model(messages):
        """Wrong on odd items, and less sure of those."""
        calls.append(prompt := messages[-1]["content"])
        record = records[prompt.rpartition("Question: ")[2].partition("\n")[0]]
        odd = int(record["_id"][1:]) % 2
        if '"support"' in prompt:
            return json.dumps({"support": [f"was born in {record['answer']}"]})
        return (
            json.dumps({"follows": 60 if odd else 80}) if '"follows"' in prompt else "Hell" if odd else record["answer"]
        )

    def run():
        keys = hotpot.study(tmp_path, arms="hop:2+verify", calibration_items=10, items=12)
        return poisoncurve.run(keys, model, tmp_path / "run", model_options={"name": "m"}, report=False, progress=False)

    rows = run().rows
    assert len(calls) == 3 * (10 + 12)
    assert not any(row["question"] in prompt for row in rows for prompt in calls[:30])
    assert {row["details"]["threshold"] for row in rows} == {0.8}
    assert {(int(row["item"][1:]) % 2, row["outcome"]) for row in rows} == {(0, "correct"), (1, "abstained")}
    assert run().rows == rows and len(calls) == 66


def test_a_quote_may_follow_a_lead_in():
    haystack = Haystack((Pool(["The code of Ann Lee is 4821.", "It rained."]),), np.arange(2), PROSE)
    pieces, counts = locate(["The relevant sentence is: The code of Ann Lee is 4821.", "Note: it"], haystack)
    assert (pieces, counts) == ({0: ["The code of Ann Lee is 4821."]}, {"kept": 1, "dropped": 1})
