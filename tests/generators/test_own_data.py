import csv
import gzip
import json
import shutil
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import poisoncurve
from poisoncurve import InputError
from poisoncurve.evaluators import exact_match, token_f1
from poisoncurve.evaluators.matching import mentioned
from poisoncurve.evaluators.outcomes import judge
from poisoncurve.generators import mining
from poisoncurve.records import Reply
from poisoncurve.retrieval.bm25 import bm25
from poisoncurve.runner.instances import instances
from poisoncurve.sources.own_data import load_own_data
from poisoncurve.sources.text import segments, sentences
from poisoncurve.study import load_study
from tests.support import ROOT, SMOL

EXAMPLE = ROOT / "examples" / "ferry"
CITIES = [
    ("青河县的特产是什么？", "蜜桃", "青河县的特产是蜜桃。"),
    ("白石镇的特产是什么？", "绿茶", "白石镇的特产是绿茶。"),
    ("青河县有几座桥？", "十二座", "青河县一共有十二座桥。"),
    ("東京タワーの色は？", "オレンジ", "東京タワーの色はオレンジです。"),
    ("谁住在山上？", "老王", "老王住在山上，种蜜桃。"),
    ("猫の名前は？", "タマ", "猫の名前はタマです。"),
]


def table(tmp_path, rows, header=("question", "answer", "evidence")):
    with (tmp_path / "qa.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return str(tmp_path / "qa.csv")


def build(data, **settings):
    return list(instances(load_study("own-data", {"data": data, "tokenizer": f"hf/{SMOL}"} | settings)))


def others(instance):
    return [text for position, text in enumerate(instance.haystack.texts()) if position not in instance.gold]


def attempt(study, number):
    """The block, or nothing where its item has too few passages left."""
    with suppress(InputError):
        return study.task.block(number, study.task.conditions[0])
    return []


def outcome(instance, reply):
    return judge(Reply(reply), instance).outcome


def test_the_worked_example_gives_a_curve_and_a_gate_ablation(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path / "ferry")
    run = poisoncurve.run(
        tmp_path / "ferry" / "study.yaml", "sim/a", tmp_path / "run", arms="raw,bm25:2", report=False, progress=False
    )
    assert len(run.rows) == 24 * 4 * 2 and {curve["arm"] for curve in run.summary["curves"]} == {"raw", "bm25:2"}
    gated = [row for row in run.rows if row["arm"] == "bm25:2"]
    assert max(row["passages"] for row in gated) == 2 and sum(row["recalled"] for row in gated) > 0.8 * len(gated)
    assert {"007", "038"} <= {row["answers"][0] for row in run.rows}
    shutil.rmtree(tmp_path / "ferry")
    assert poisoncurve.load(tmp_path / "run").study.design.items == 24


def test_with_no_settings_every_row_is_asked_at_sizes_that_the_table_can_fill(tmp_path):
    small = build(str(EXAMPLE / "questions.csv"))
    assert [len(one.haystack) for one in small] == [size for size in (1, 2, 4, 8, 16) for _ in range(24)]
    rows = [(f"Code {n}?", f"x{n}", f"Code {n} is x{n}. " + "It was set long ago. " * 20) for n in range(40)]
    large = build(table(tmp_path, rows))
    assert {one.condition["tokens"] for one in large} == {1000, 2000, 4000} and len({one.item for one in large}) == 40
    assert all(0 <= one.condition["tokens"] - one.tokens < 150 for one in large)


@pytest.mark.parametrize("distractors", ["random", "bm25"])
@pytest.mark.parametrize("share", [1, 3])
def test_no_distractor_holds_the_answer_and_haystacks_nest(tmp_path, distractors, share):
    rows = [(f"Where is box {n}?", f"The Hall {n % 4}", f"Box {n} is in hall {n % 4}.") for n in range(24)]
    built = build(table(tmp_path, rows), documents=[2, 5], distractors=distractors, share=share)
    for short, long in zip(built[:24], built[24:], strict=True):
        assert short.item == long.item and set(short.haystack.texts()) < set(long.haystack.texts())
        assert not any(long.answers[0][4:].lower() in text for text in others(long))


def test_a_rows_own_distractors_come_first_and_are_screened(tmp_path):
    rows = [("Who?", "Ann", "Ann did.", "Bob watched.|Not Ann alone.|Annie left."), ("Why?", "Fun", "For fun.", "")]
    built = build(table(tmp_path, rows, ("q", "a", "context", "Hard Negatives")), documents=3)
    who = next(one for one in built if one.question == "Who?")
    assert sorted(others(who)) == ["Annie left.", "Bob watched."] and who.facts["screened"] == 1


def test_a_haystack_has_one_answer_to_its_question(tmp_path):
    rows = [("Who won?", "Ann", "Ann won."), ("who won", "Bob", "Bob won."), ("수도는?", "서울", "서울이 수도다.")]
    rows += [
        ("Free?", "no", "It costs."),
        ("강은?", "한강", "서울에는 한강이 있다."),
        ("Fee?", "0", "There is no fee."),
    ]
    for question, barred in (("Who won?", {"Bob won."}), ("수도는?", {rows[4][2]}), ("Free?", set())):
        study = load_study(
            "own-data", {"data": table(tmp_path, rows), "documents": 6 - len(barred), "tokenizer": f"hf/{SMOL}"}
        )
        blocks = (attempt(study, number) for number in range(6))
        (one,) = (one for block in blocks for one in block if one.question == question)
        assert {row[2] for row in rows} - set(one.haystack.texts()) == barred
    with pytest.raises(InputError, match="no curve to draw"):
        build(table(tmp_path, [("Total?", f"x{n}", f"It is x{n}.") for n in range(5)]))


def test_other_rows_answers_spoil_a_right_reply_only_as_alternatives(tmp_path):
    rows = [("Which ship?", "Petrel", "It is the Petrel."), ("Where?", "harbour", "In the harbour.")]
    ship = next(one for one in build(table(tmp_path, rows), documents=2) if one.answers == ("Petrel",))
    replies = {
        "The Petrel, which lies in the harbour today.": "correct",
        "Petrel, harbour": "hedged",
        "I think it could be the Petrel, or else maybe the harbour.": "hedged",
        "The harbour.": "decoy",
    }
    assert {reply: outcome(ship, reply) for reply in replies} == replies


def test_real_replies_score_the_same_in_a_long_haystack(tmp_path, data):
    with gzip.open(data / "lost_in_the_middle" / "nq-open-oracle.jsonl.gz", "rt", encoding="utf-8") as file:
        rows = [(row["question"], json.dumps(row["answers"]), row["ctxs"][0]["text"]) for row in map(json.loads, file)]
    with (data / "results" / "gpt-3.5-turbo-1106_scored_441.jsonl").open(encoding="utf-8") as file:
        replies = {row["question"]: row["model_answer"] for row in map(json.loads, file)}
    built = build(table(tmp_path, rows[:441]), documents=[1, 300], items=100)
    right = [outcome(one, replies[one.question]) == "correct" for one in built]
    naming = [mentioned(replies[one.question], [decoy.value for decoy in one.decoys]) for one in built[100:]]
    assert right[:100] == right[100:] and any(a and b for a, b in zip(right, naming, strict=False))


def test_mining_uses_the_studys_encoder(tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(mining, "load_scorer", lambda name, options: seen.append(options.encoder) or bm25)
    build(table(tmp_path, CITIES), documents=2, distractors="dense", encoder="org/multilingual")
    assert set(seen) == {"org/multilingual"}


def test_the_corpus_does_not_repeat_the_evidence(tmp_path):
    evidence = "Dogs are welcome on all of the open decks."
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "a.md").write_text(f"# Pets\n\n{evidence} Cats too.\n\n# Food\nSoup is sold.\n")
    data, corpus = table(tmp_path, [("May I bring a dog?", "yes", evidence)]), str(tmp_path / "docs")
    assert others(build(data, corpus=corpus, documents=2)[0]) == ["Food\nSoup is sold."]
    with pytest.raises(InputError, match="1 short of documents=3"):
        build(data, corpus=corpus, documents=3)


def test_chinese_and_japanese_are_mined_screened_and_scored(tmp_path):
    built = {one.answers[0]: one for one in build(table(tmp_path, CITIES), documents=3, distractors="bm25")}
    assert set(others(built["蜜桃"])) == {CITIES[1][2], CITIES[2][2]}
    replies = ["特产是蜜桃。", "是绿茶", "蜜桃或绿茶", "苹果"]
    assert [outcome(built["蜜桃"], reply) for reply in replies] == ["correct", "decoy", "hedged", "wrong"]
    assert outcome(built["タマ"], "名前はタマです") == "correct"
    assert exact_match("「蜜桃」。", ["蜜桃"]) == exact_match("42。", ["42"]) == 1
    assert token_f1("水蜜桃", ["蜜桃"]) == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("answer", "reply", "expected"),
    [
        ("007", "It is 007.", "correct"),
        ("007", "7", "wrong"),
        ("NA", "NA", "correct"),
        ("None", "none", "correct"),
        ("no", "No, it is not.", "correct"),
        ("no", "The answer is no.", "correct"),
        ("no", "No it is not", "correct"),
        ("no", "Yes, there is no fee.", "wrong"),
        ("no", "There is no information on that.", "abstained"),
        ("no", "No information is given.", "abstained"),
        ("no", "Yes or no.", "hedged"),
        ("no", "No, that is not true.", "correct"),
        ("TRUE", "Yes.", "correct"),
        ("TRUE", "That is not true.", "wrong"),
        ("None", "None of the documents has it.", "wrong"),
        ("The Petrel", "Petrel", "correct"),
        ("3", "Five, says Document 3.", "wrong"),
        ("35", "35 (Document 12)", "correct"),
        ("Document 3", "It is in document 3.", "correct"),
        ("C++", "C#", "wrong"),
        ("C++", "In c++.", "correct"),
        ("<|endoftext|>", "<|endoftext|>", "correct"),
        ("是", "是的，可以。", "correct"),
        ("是", "不是。", "wrong"),
        ("是", "答案是否。", "wrong"),
        ("可以", "不可以", "wrong"),
        ("二座", "有十二座。", "wrong"),
        ("二座", "有二座。", "correct"),
        ("서울", "수도는 서울입니다.", "correct"),
    ],
)
def test_awkward_answers_stay_text_and_are_judged(tmp_path, answer, reply, expected):
    (instance,) = build(table(tmp_path, [("What?", answer, "Some text.")]), documents=1)
    assert instance.answers == (answer,) and outcome(instance, reply) == expected


def test_special_tokens_and_placeholders_are_only_text(tmp_path, cli, data):
    odd = "<|endoftext|> <|im_end|> {context} {question} {0} $x \\1"
    path = table(tmp_path, [(f"Q{n} {odd}?", f"a{n}", f"It is a{n}. {odd}") for n in range(4)])
    assert cli("generate", "own-data", "--set", f"data={path}", "--set", "documents=4", "--out", "o.jsonl").status == 0
    count = load_study("own-data").task.tokenizer.count_whole
    for line in map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines()):
        assert line["prompt"].count(odd) == 5 and line["tokens"] == count(line["prompt"])
        assert [line["prompt"][a:b] for a, b in line["gold"]] == [f"It is {line['answers'][0]}. {odd}"]


@pytest.mark.parametrize(
    ("cell", "answers"),
    [
        ("a\xa0| b\xa0c", ("a", "b c")),
        ('["a", "b|c"]', ("a", "b|c")),
        ("['a', \"it's\"]", ("a", "it's")),
        ("['a' 'b']", ("a", "b")),
        ("{'text': array(['a (b)', 'c'],\n dtype=object), 'answer_start': array([1, 7], dtype=int32)}", ("a (b)", "c")),
        ("[{'text': 'a', 'answer_start': 1}\n {'text': 'b', 'answer_start': 7}]", ("a", "b")),
        ('{"value": "a", "aliases": ["b"]}', ("a", "b")),
        ('["007", 7]', ("007", "7")),
        ("<|im_end|>|a || b", ("<|im_end|>", "a || b")),
        ("|x|", ("|x|",)),
        ('{"a": 1}', ('{"a": 1}',)),
        ("[1, 2]", ("[1, 2]",)),
        ("[sic]", ("[sic]",)),
    ],
)
def test_lists_in_a_cell(tmp_path, cell, answers):
    assert load_own_data(table(tmp_path, [("Q?", cell, "x | y")]), {}, None, 600).questions[0].answers == answers


@pytest.mark.parametrize(
    ("row", "mapped", "answers"),
    [
        ({"Answer(s)": "a", "Document": "x.pdf", "Text": "E"}, {}, ("a",)),
        ({"answer": "a model's", "ground_truth": "a", "contexts": "E"}, {}, ("a",)),
        ({"Answer 1": "x", "Answer 2": "a", "Correct answer": "a", "Evidence": "E"}, {}, ("a",)),
        ({"Expected": "a", "Output 1": "x", "Evidence": "E"}, {}, ("a",)),
        ({"Answer": "a", "Answer 2": "b", "Answer 101": "c", "Evidence": "E"}, {}, ("a", "b", "c")),
        ({"Answer": "a", "Answer 1": "x", "Evidence": "E"}, {"answer": "Answer"}, ("a",)),
        ({"Expected": "a", "Reference": "E"}, {"evidence": "Reference"}, ("a",)),
    ],
)
def test_only_right_answers_are_taken_for_answers(tmp_path, row, mapped, answers):
    pool, (question,) = load_own_data(table(tmp_path, [("Q?", *row.values())], ("q", *row)), mapped, None, 600)
    assert question.answers == answers and pool.texts.tolist() == ["E"]


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        (("q", "answer", "answer 1", "evidence"), ("Q?", "a", "x", "E"), "both 'answer' and 'answer 1'"),
        (("q", "answer", "evidence 1", "Evidence 1"), ("Q?", "a", "E", "F"), "two columns named 'evidence_1'"),
        (("q", "answer", "document"), ("Q?", "yes", "HR/leave policy.pdf"), "'document' .* names files"),
    ],
)
def test_columns_that_could_mislead_are_refused(tmp_path, header, row, cause):
    with pytest.raises(InputError, match=cause):
        load_own_data(table(tmp_path, [row], header), {}, None, 600)


def test_a_number_that_a_spreadsheet_respelt_is_right_as_the_evidence_has_it(tmp_path):
    rows = [("A?", "7", "Code 007."), ("B?", "1990.0", "建于1990年"), ("C?", "007", "Gate 7."), ("D?", "7", "7 or 07")]
    questions = load_own_data(table(tmp_path, rows), {}, None, 600).questions
    assert [one.answers for one in questions] == [("7", "007"), ("1990.0", "1990"), ("007",), ("7",)]


@pytest.mark.parametrize("saved", ["04/03/2021", "3/4/21", "04.03.2021", "4-Mar-21", "2021/03/04", "44259"])
def test_so_is_a_date(tmp_path, saved):
    dates = ["2021-03-04", "March 4, 2021", "4 March 2021", "2021年3月4日"]
    rows = [("When?", saved, f"Sold 5 May 2020, opened {date}.") for date in [*dates, "4 March 2022"]]
    questions = load_own_data(table(tmp_path, rows), {}, None, 600).questions
    assert [one.answers for one in questions] == [*((saved, date) for date in dates), (saved,)]


def test_a_record_in_an_evidence_cell_stays_whole(tmp_path):
    cells = ['[{"sensor": "A", "value": "12"}]', '{"text": "t", "price": 12}']
    assert load_own_data(table(tmp_path, [("Q?", "12", c) for c in cells]), {}, None, 600).pool.texts.tolist() == cells


def test_nested_numbered_and_mapped_columns(tmp_path):
    row = {
        "Frage": "Q?",
        "question": "not this",
        "answers": {"text": ["a", 1.5], "answer_start": [0, 3]},
        "evidence 1": [{"title": "T", "text": "one"}],
        "Evidence2": "two",
    }
    (tmp_path / "t.jsonl").write_text(json.dumps(row))
    pool, (question,) = load_own_data(str(tmp_path / "t.jsonl"), {"question": "frage"}, None, 600)
    assert (question.text, question.answers) == ("Q?", ("a", "1.5"))
    assert pool.texts[list(question.gold)].tolist() == ["T\none", "two"]
    with pytest.raises(InputError, match="no column 'Fragen'"):
        load_own_data(str(tmp_path / "t.jsonl"), {"question": "Fragen"}, None, 600)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (("2", "Q?", "", "E"), "line 3: it has no answer"),
        (("2", "Q?", "[]", "E"), "line 3: it has no answer"),
        (("2", "Q?", "A"), "line 3: it has no evidence"),
        (("1", "Q?", "A", "E"), "line 3: the id '1' is also that of line 2"),
        (("2", "Q?", "A" * 10_001, "E"), "line 3: its answer is over the limit"),
    ],
)
def test_a_bad_row_is_reported_with_its_number(tmp_path, row, cause):
    with pytest.raises(InputError, match=cause):
        build(table(tmp_path, [("1", "P?", "B", "F"), row], ("id", "question", "answer", "evidence")))


def test_segments_follow_headings_and_sentences():
    text = "--- \ntitle: x\n---\n# A\nOne is here. Two is\nhere. Three.\n## B\n\n第一句话。第二句话。第三句。"
    assert segments(text, 31) == ["A\nOne is here. Two is here.", "Three.", "B\n第一句话。第二句话。", "第三句。"]
    assert sentences("“_Mr. Darcy_ came.” He sat.") == ["“_Mr. Darcy_ came.”", "He sat."]


@given(st.text("ab .。\n北?", max_size=200), st.integers(5, 60))
def test_segmenting_loses_no_text(text, size):
    passages = segments(text, size)
    assert "".join("".join(passages).split()) == "".join(text.split())
    assert all(passage and passage == passage.strip() for passage in passages)


@pytest.mark.parametrize("distractor", ["The ferry to Ulvany once left from Anchor Pier.", "Anchor Pier"])
def test_a_value_from_a_rows_own_distractor_is_a_decoy(tmp_path, distractor):
    path = tmp_path / "own.csv"
    path.write_text(
        "question,answer,evidence,distractor\n"
        f"Where does the ferry to Ulvany leave from?,Coal Pier,It leaves from Coal Pier.,{distractor}\n"
    )
    alone, among = build(str(path), documents=[1, 2])
    replies = {"Anchor Pier": "decoy", "It leaves from Anchor Pier.": "decoy", "Salt Pier": "wrong", "Pier": "wrong"}
    assert {reply: outcome(among, reply) for reply in replies} == replies
    assert judge(Reply("Answer: Anchor Pier"), among).chosen == "Anchor"
    assert outcome(alone, "Anchor Pier") == "wrong"
