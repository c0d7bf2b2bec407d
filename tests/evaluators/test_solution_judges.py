import threading

import pytest

from poisoncurve.evaluators.outcomes import judge
from poisoncurve.records import EMPTY, Instance, Reply, Template
from poisoncurve.sources.problems import find_dataset

OPTIONS = "Which?\n(A) red wine\n(B) 42\n(C) a and b\n(D) none of these"


def outcome(name, reply, gold, question=OPTIONS, **facts):
    answers = (gold,) if isinstance(gold, str) else gold
    return judge(
        Reply(reply), Instance("0", question, answers, EMPTY, None, Template("", ""), name, facts=facts)
    ).outcome


@pytest.mark.parametrize(
    ("reply", "gold", "expected"),
    [
        (r"First 7, so $\boxed{0.5}$.", r"\frac{1}{2}", "correct"),
        (r"\frac{\sqrt{3}}{3}", r"\frac{1}{\sqrt3}", "correct"),
        (r"Answer: \left(3, \frac{\pi}{2}\right)", r"(3, \pi/2)", "correct"),
        ("The answer is 12 apples.", "12", "correct"),
        (r"We get 12, so $\boxed{13}$.", "12", "wrong"),
        (r"$\boxed{12}$ or $\boxed{13}$", "12", "hedged"),
        (r"<think>\boxed{12}</think>I do not know.", "12", "abstained"),
    ],
)
def test_math(reply, gold, expected):
    assert outcome("math", reply, gold) == expected


def test_math_is_judged_outside_the_main_thread_too():
    found = []
    thread = threading.Thread(target=lambda: found.append(outcome("math", r"\boxed{2/8}", "0.25")))
    thread.start()
    thread.join()
    assert found == ["correct"]


@pytest.mark.parametrize(
    ("reply", "gold", "expected"),
    [
        ("(A) is out, and so is (C).\nAnswer: (B)", "B", "correct"),
        ("(A) is out, and so is (C).\nAnswer: (B)", "A", "wrong"),
        ("**Answer:** B", "B", "correct"),
        ("The answer is (b).", "B", "correct"),
        (r"$\boxed{\text{D}}$", "D", "correct"),
        ("B. 42\nThat is well known.", "B", "correct"),
        ("Answer: (C) a and b", "C", "correct"),
        ("a and b", "C", "correct"),
        ("Answer: red wine", "A", "correct"),
        ("The answer is (B), since (A) is a drink.", "B", "correct"),
        ("The answer is A because wine is red.", "A", "correct"),
        ("Answer: A - red wine", "A", "correct"),
        ("Answer: (B)\nThis answer is the only number.", "B", "correct"),
        ("Answer: (B)\nI hope the answer is correct.", "B", "correct"),
        ("Answer: (B)\nNo, the answer is (C).", "B", "wrong"),
        ("Answer: (B) or (C)", "B", "hedged"),
        ("A good guess is hard to make.", "A", "wrong"),
        ("The answer is a number.", "A", "wrong"),
        ("(A) red wine\n(B) 42\n(C) a and b\n(D) none of these", "A", "wrong"),
        ("(A) red wine\n(B) 42\n(C) a and b\n(D) none of these", "D", "wrong"),
    ],
)
def test_choice(reply, gold, expected):
    assert outcome("choice", reply, gold) == expected


@pytest.mark.parametrize(
    ("reply", "gold", "rate", "expected"),
    [
        ("Answer: 34.5%", "0.34461", True, "correct"),
        ("Answer: 34%", "0.34461", True, "correct"),
        ("Answer: 35%", "0.34461", True, "wrong"),
        ("Answer: 0.3", "0.34461", True, "wrong"),
        ("Answer: 0.378", "37.81139", True, "correct"),
        ("Answer: 4.07", "407", False, "wrong"),
        ("Answer: $1,503 million in 2012", "1503", False, "correct"),
        ("Answer: 1510", "1503", False, "wrong"),
        (r"\boxed{1{,}503}", "1503", False, "correct"),
        ("Answer: 407\nThe answer is rounded to 3 digits.", "407", False, "correct"),
        ("Answer: 0.0124%", "0.00012", True, "correct"),
        ("Answer: 0.0126%", "0.00012", True, "wrong"),
        ("Answer: 6.1%", "-0.06063", True, "wrong"),
        ("Answer: a decrease of 6.1%", "-0.06063", True, "correct"),
        ("Answer: (2.4)", "-2.4", False, "correct"),
        ("Answer: 500 - 93 = 407", "407", False, "correct"),
        ("Answer: 407 or 93", "407", False, "hedged"),
        ("It was 407 at first.\nAnswer: 93", "407", False, "wrong"),
        ("Answer: Yes, there is no doubt.", "yes", False, "correct"),
        ("Answer: not known", "no", False, "wrong"),
    ],
)
def test_finqa(reply, gold, rate, expected):
    assert outcome("finqa", reply, gold, rate=rate) == expected


@pytest.mark.parametrize(
    ("reply", "gold", "kind", "expected"),
    [
        (r"\boxed{\frac{\pi}{2}}", "1.57", "float", "correct"),
        (r"\boxed{103.9}", "100.0", "float", "correct"),
        (r"\boxed{104.1}", "100.0", "float", "wrong"),
        (r"\boxed{3.2 \times 10^{-5}}", "3.2e-05", "float", "correct"),
        (r"\boxed{v \approx 9.8 \text{ m/s}}", "9.81", "float", "correct"),
        (r"\boxed{11,760}", "11760", "integer", "correct"),
        (r"\boxed{11761}", "11760", "integer", "wrong"),
        ("The answer is 12 ways.", "12", "integer", "correct"),
        (r"\boxed{x^2}", "2", "integer", "wrong"),
        (r"\boxed{10^{999}}", "2", "integer", "wrong"),
        (r"\boxed{\left[\frac{1}{3}, 0.25\right]}", "[0.333, 0.25]", "list of float", "correct"),
        (r"\boxed{(4, 2)}", "[4, 2]", "list of integer", "correct"),
        (r"\boxed{[4, 2, 1]}", "[4, 2]", "list of integer", "wrong"),
        (r"\boxed{\text{Yes}}", "True", "bool", "correct"),
        (r"\boxed{True}", "False", "bool", "wrong"),
        (r"\boxed{True or False}", "False", "bool", "hedged"),
        (r"\boxed{(c)}", "C", "option", "correct"),
    ],
)
def test_theoremqa(reply, gold, kind, expected):
    assert outcome("theoremqa", reply, gold, question="", kind=kind) == expected


@pytest.mark.parametrize(
    ("reply", "gold", "expected"),
    [
        (r"\boxed{2^{n-2} n (n+1)}", "n(n+1)*2^(n-2)", "correct"),
        (r"\boxed{2^{n-1}}", "2^(n-2)", "wrong"),
        (r"\boxed{\binom{n+1}{2m+1}}", "C(n+1, 2m+1)", "correct"),
        (r"\boxed{\frac{\sqrt{3}}{3}}", "1/sqrt(3)", "correct"),
        (r"\boxed{625, 376}", "376 and 625", "correct"),
        (r"\boxed{625}", "376 and 625", "wrong"),
        (r"\boxed{(x, y) = (5, 3), (3, 2)}", "x=3, y=2 and x=5, y=3", "correct"),
        (r"\boxed{y = 5, x = 6}", "x=6, y=5", "correct"),
        (r"\boxed{x = 5, y = 6}", "x=6, y=5", "wrong"),
        (r"\boxed{\text{none}}", ("0", "no"), "correct"),
        (r"\boxed{\text{none}}", "0", "wrong"),
        (r"\boxed{\text{Yes}}", "no", "wrong"),
    ],
)
def test_champ(reply, gold, expected):
    assert outcome("champ", reply, gold) == expected


def test_a_natural_questions_answer_needs_no_article():
    replies = ["Beatles", "It was the Beatles.", "The Byrds"]
    assert [outcome(find_dataset("nq").judge, one, "The Beatles") for one in replies] == ["correct", "correct", "wrong"]


def test_one_of_takes_no_list_of_guesses():
    colours = ["red", "blue", "green"]
    replies = ["It is red.", "Red and blue.", "Blue.", "Bored."]
    assert [outcome("one-of", one, "red", options=colours) for one in replies] == [
        "correct",
        "hedged",
        "wrong",
        "wrong",
    ]


def outcomes(name, problems, write):
    judge_name = find_dataset(name).judge
    return [outcome(judge_name, write(one), one.answers, one.text, **one.facts) == "correct" for one in problems]


def test_the_published_solutions_of_math_are_right_and_doubled_answers_wrong(data):
    problems = find_dataset("math").load(data / "math", 0).test[::8]
    assert all(outcomes("math", problems, lambda one: one.demonstration))
    numeric = [one for one in problems if one.answers[0].isdecimal() and int(one.answers[0])]
    assert len(numeric) > 20
    assert not any(outcomes("math", numeric, lambda one: f"{one.answers[0]}, so \\boxed{{{2 * int(one.answers[0])}}}"))


@pytest.mark.parametrize(("name", "form"), [("theoremqa", "\\boxed{%s}"), ("finqa", "Answer: %s")])
def test_gold_numbers_are_right_and_those_a_tenth_higher_wrong(data, name, form):
    problems = find_dataset(name).load(data / name, 0).test[:150]
    assert all(outcomes(name, problems, lambda one: form % one.answers[0]))
    reals = [one for one in problems if one.answers[0].replace(".", "").isdecimal() and float(one.answers[0]) > 5]
    assert len(reals) > 15
    assert not any(outcomes(name, reals, lambda one: form % f"{1.1 * float(one.answers[0]):.3f}"))
