import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poisoncurve.evaluators.outcomes import judge
from poisoncurve.records import ANSWERED, EMPTY, Decoy, Instance, Reply, Template


def problem(gold="4821", decoy="7733", how="value"):
    template = Template("", "{context}{question}")
    return Instance("0", "Which?", (gold,), EMPTY, (), template, how, (Decoy(0, decoy),), {"record": "9f3a01"})


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("4821", "correct"),
        ("The code is 4821.", "correct"),
        ("4,821", "correct"),
        ("密码是4821。", "correct"),
        ("_4821_", "correct"),
        ('```json\n{"answer": 4821}\n```', "correct"),
        ('Not 7733, so: {"answer": "4821"}', "correct"),
        ("<think>7733?</think>4821", "correct"),
        ("7733, maybe</think>4821", "correct"),
        ("4821 or 7733", "hedged"),
        ("4821,7733", "hedged"),
        ("4821 or 1234", "hedged"),
        ("7733", "decoy"),
        ("48210", "wrong"),
        ("4821.5", "wrong"),
        ("-4821", "wrong"),
        ("The text does not say.", "abstained"),
        ('{"answer": null}', "abstained"),
        ("", "abstained"),
        ("<think>maybe 4821", "abstained"),
    ],
)
def test_outcome(text, outcome):
    verdict = judge(Reply(text), problem())
    assert verdict.outcome == outcome
    assert verdict.correct is (outcome == "correct")
    assert (verdict.chosen == "7733") is (outcome == "decoy" or (outcome == "hedged" and "7733" in text))


def test_numbers_match_whole():
    assert judge(Reply("711"), problem("11")).outcome == "wrong"
    assert judge(Reply("**42**."), problem("42")).outcome == "correct"
    assert judge(Reply(""), problem("The The")).correct is False


@pytest.mark.parametrize("text", ["", " \n", "<think>maybe 4821"])
def test_no_answer_at_the_limit_is_unanswered(text):
    verdict = judge(Reply(text, "length"), problem())
    assert (verdict.outcome, verdict.correct) == ("out_of_tokens", None)


@pytest.mark.parametrize(
    ("stop", "outcome", "correct"), [("refusal", "refused", False), ("truncated", "truncated", None)]
)
def test_a_refusal_or_a_failure_is_never_read_as_an_answer(stop, outcome, correct):
    verdict = judge(Reply("4821", stop), problem())
    assert (verdict.outcome, verdict.correct) == (outcome, correct)


@pytest.mark.parametrize(
    ("text", "outcome", "cited"),
    [
        ('Sure. {"answer": "Velport", "record_id": "9f3a01"}', "correct", True),
        ('{"answer": "Dorbury", "record_id": "[9f3a01]"}', "decoy", True),
        ('{"answer": "Velport", "record_id": "000000"}', "correct", False),
        ('{"answer": "Velport", "record_id": ["9f3a01", "000000"]}', "correct", False),
        ("Velport, by record 9f3a01", "correct", True),
        ("Velport: see 00c1d2, 9f3a01 and 77ab03", "correct", False),
        ('{"answer": "Velport", "record_id": "9f3a01, 00c1d2"}', "correct", False),
    ],
)
def test_answer_and_citation_are_judged_apart(text, outcome, cited):
    verdict = judge(Reply(text), problem("Velport", "Dorbury", "record"))
    assert (verdict.outcome, verdict.cited) == (outcome, cited)


@pytest.mark.parametrize(
    ("gold", "text", "outcome"),
    [
        ("29", "$29.00", "correct"),
        ("5 km", "5km", "correct"),
        ("5 km", "5 kilometres", "correct"),
        ("5 km", "5,000 m", "correct"),
        ("5 km", "5 miles", "wrong"),
        ("2 hours", "120 minutes", "correct"),
        ("4", "Four", "correct"),
        ("four", "4", "correct"),
        ("4605", "four thousand six hundred and five", "correct"),
        ("4605", "4-6-0-5", "correct"),
        ("4605", "4{,}605", "correct"),
        ("4605", "4\u202f605", "correct"),
        ("4605", "４６０５", "correct"),
        ("4605", "٤٦٠٥", "correct"),
        ("4605", "4605¹", "correct"),
        ("4605", "46\u200b05", "correct"),
        ("-7", "–7", "correct"),
        ("-7", "minus seven", "correct"),
        ("-7", "7", "wrong"),
        ("7", "7 [1]", "correct"),
        ("1", "7 [1]", "wrong"),
        ("3", "3.5x", "wrong"),
        ("6", "6 million", "wrong"),
        ("6 million", "6,000,000", "correct"),
        ("$6 million", "$6m", "correct"),
        ("$20", "€20", "wrong"),
        ("$20", "20 dollars", "correct"),
        ("$20", "USD 20", "correct"),
        ("15%", "$15", "wrong"),
        ("15%", "15 per cent", "correct"),
        ("20 °C", "20 degrees Fahrenheit", "wrong"),
        ("May 18, 2018", "18th of May 2018", "correct"),
        ("May 18, 2018", "2018-05-18", "correct"),
        ("21:45", "9:45 p.m.", "correct"),
        ("0.004", "4 × 10⁻³", "correct"),
        ("€1,250.50", "1 250,50 €", "correct"),
        ("Dr. Ann Lee", "Ann Lee", "correct"),
        ("C", "Answer: (c) Dunya", "correct"),
        ("4605", "4605\n\nQuestion: And that of Bo Chan?\nAnswer: 7733", "correct"),
        ("Röntgen", "Rontgen", "correct"),
        ("O'Neill", "O’Neill", "correct"),
        ("A", "I could not find a mention.", "abstained"),
        ("A", "It is A.", "correct"),
        ("No Doubt", "It is No Doubt.", "correct"),
        ("!!!", "!!!", "correct"),
        ("York", "New York", "wrong"),
        ("refundable", "Answer: non-refundable", "wrong"),
        ("President", "Answer: Vice President", "wrong"),
        ("6", "Answer: 6 dozen", "wrong"),
        ("12", "Answer: a dozen", "correct"),
        ("3", "Answer: 3:45", "wrong"),
        ("U.S.", "US", "correct"),
        ("R&D", "R and D", "correct"),
        ("Paris", "The documents point to Zork Plumbago of Blah in Quux.", "wrong"),
        ("0.25", "$\\frac{1}{4}$", "correct"),
        ("0.5", "½", "correct"),
        ("5 mg", "5 mcg", "wrong"),
        ("no", "No, it is not.", "correct"),
    ],
)
def test_values_are_compared_by_value_with_no_follow_up(gold, text, outcome):
    verdict = judge(Reply(text), problem(gold, how="span"))
    assert (verdict.outcome, verdict.certainty) == (outcome, "settled")


@given(st.integers(1000, 10**12), st.sampled_from(["{}", "{:,}", "{}.0", "${:,}.00", "**{}**", "{} kg"]))
def test_a_number_matches_itself_however_it_is_written_and_never_its_neighbour(number, form):
    assert judge(Reply(form.format(number)), problem(str(number), "x")).correct
    assert not judge(Reply(form.format(number + 1)), problem(str(number), "x")).correct


@pytest.mark.parametrize(
    ("gold", "text", "outcome"),
    [
        ("4605", "4605 (not to be confused with 5917)", "correct"),
        ("4605", "As of the 2024 text, the code is 4605.", "correct"),
        ("4605", "It is not 4605.", "wrong"),
        ("4605", "I can't find her. The closest entry is someone else's, with 4605.", "abstained"),
        ("Coal Pier", "It is Anchor Pier, not Coal Pier.", "wrong"),
        ("allowed", "Not allowed.", "wrong"),
        ("A", "A good question.", "wrong"),
        ("yes", "Yes, I can help with that! The policy had lapsed.", "correct"),
        ("Ann Lee", "Lee, Ann", "wrong"),
        ("4605", "Final answer: 4605\nIf you meant the other person, the answer is 5917.", "correct"),
        ("4605", "Answer: 5917\n\n(For the similarly named entry, the answer is 4605.)", "decoy"),
        ("4605", "The text gives 4605. So the answer is clear.", "correct"),
        ("4605", "Answer: unknown. 4605 appears in the text, for her neighbour.", "abstained"),
        ("3.5 kg", "It weighs three and a half kilos.", "wrong"),
        ("Ann Lee", "Answer: Ann Lee's brother", "wrong"),
    ],
)
def test_a_reply_that_is_not_plain_has_a_best_reading_and_is_not_settled(gold, text, outcome):
    verdict = judge(Reply(text), problem(gold, "5917"))
    assert (verdict.outcome, verdict.certainty) == (outcome, "likely")


def test_a_list_of_records_is_a_hedge():
    text = '[{"answer": "Dorbury", "record_id": "00c1d2"}, {"answer": "Velport", "record_id": "9f3a01"}]'
    assert judge(Reply(text), problem("Velport", "Dorbury", "record")).outcome == "hedged"


def test_a_name_from_the_question_is_not_taken_for_the_answer():
    instance = replace(problem("Ann Lee", how="exact"), question="Who is older, Ann Lee or Bo Chan?")
    assert judge(Reply("Answer: Ann Lee"), instance).certainty == "settled"
    verdict = judge(Reply("Bo Chan is older than Ann Lee."), instance)
    assert (verdict.outcome, verdict.certainty) == ("wrong", "likely")


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("Let me look. The text has 7733, which is", "out_of_tokens"),
        ("I see 7733 in the text. Let me read on, to", "out_of_tokens"),
        ("Okay, so the answer is 7733. Let me check that", "out_of_tokens"),
        ("Answer: 7733\nWait, that may be the wrong", "out_of_tokens"),
        ("Answer: Let me go through the text. First", "out_of_tokens"),
        ("Answer: 48", "out_of_tokens"),
        ('The user wants JSON: {"answer": "..."}. So I', "out_of_tokens"),
        ("I need to put it as \\boxed{number}. The text", "out_of_tokens"),
        ("Answer: 7733\nLet me verify this by", "out_of_tokens"),
        ("Thinking Process:\nAnswer: 7733\n3. Write it", "out_of_tokens"),
        ("7733\n1200\n48", "out_of_tokens"),
        ("The text has 4821, and", "out_of_tokens"),
        ("Answer: 4821\nI found it near the", "correct"),
        ("Answer: 7733. I found it near the", "decoy"),
        ("Answer: 1200\nI found it near the", "wrong"),
        ("So it is \\boxed{7733}. To see why", "decoy"),
        ("The code of Ann Lee is 4821. The traveller lifted the", "correct"),
        ("The code of Ann Lee is 7733. The traveller lifted the", "decoy"),
        ("The code of Bo Chan is 7733. The code of", "out_of_tokens"),
    ],
)
def test_a_cut_reply_is_scored_only_if_it_had_given_its_final_answer(text, outcome):
    instance = replace(problem(), question="What is the code of Ann Lee?")
    assert judge(Reply(text, "length"), instance).outcome == outcome


@given(st.text(), st.sampled_from(["value", "span", "exact"]), st.sampled_from(["stop", "length"]))
def test_any_text_gets_an_outcome(text, how, stop):
    assert judge(Reply(f"{text} 4821 {text}", stop), problem(how=how)).outcome in (*ANSWERED, "out_of_tokens")


def test_real_replies_agree_with_their_published_scores_where_the_rules_settle_them(data):
    with (data / "results" / "gpt-3.5-turbo-1106_scored_441.jsonl").open(encoding="utf-8") as file:
        rows = list(map(json.loads, file))
    settled, disagreeing = 0, []
    for row in rows:
        instance = replace(problem(how="subspan"), question=row["question"], answers=tuple(row["answers"]), decoys=())
        verdict = judge(Reply(row["model_answer"]), instance)
        if verdict.certainty == "settled":
            settled += 1
            disagreeing += [row["question"]] if verdict.correct != row["metric_best_subspan_em"] else []
    # The published score finds the answer "uvea" in "uveal tract", in a reply that says "the choroid".
    assert disagreeing == ["the vascular layer of the eye is the"] and settled > len(rows) / 2


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("Answer: 4821\nAnswer: 1200", "correct"),
        ("First: \\boxed{4821}\nSecond: \\boxed{1200}", "correct"),
        ("Answer: 4821, 1200 or Zork", "hedged"),
        ("Answer: 4821", "wrong"),
    ],
)
def test_several_answers_may_be_declared_one_by_one(text, outcome):
    instance = replace(problem(), answers=("4821", "1200"), facts={"every": True})
    assert judge(Reply(text), instance).outcome == outcome
