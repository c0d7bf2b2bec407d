import hashlib
import re
import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from poisoncurve import InputError
from poisoncurve.study import load_study

positions = st.sampled_from(["random", "beginning", "middle", "end", 0.0, 0.4, 1.0])
similarities = st.sampled_from(["low", "medium", "high", "indistinguishable"])


def build(**settings):
    task = load_study({"generator": "needle", "items": 6} | settings).task
    return [list(task.instances(condition)) for condition in task.conditions]


def prompt(instance):
    head, tail = instance.template.around(instance.question)
    return head + instance.haystack.render() + tail


def solve(instance):
    """Every value that a careful reader could reach from the question, using the text alone."""
    label, name = re.fullmatch(r"What is the (.+) of (.+)\?", instance.question).groups()
    text, found, names = instance.haystack.render(), set(), [name]
    while names:
        for other, value in re.findall(
            rf"The {label} of {names.pop()} is (?:the same as that of (\w+ \w+)|(\d+))\.", text
        ):
            names += [other] if other else []
            found |= {value} - {""}
    return found


@given(st.integers(0, 12), positions, similarities, st.integers(1, 3), st.integers(1, 6), st.integers(0, 5))
def test_there_is_one_right_answer_and_the_labels_point_at_it(decoys, position, similarity, evidence, share, seed):
    settings = {"decoys": decoys, "position": position, "similarity": similarity, "evidence": evidence}
    for instance in build(sentences=40, share=share, seed=seed, **settings)[0]:
        haystack, values = instance.haystack, {decoy.value for decoy in instance.decoys}
        assert len(haystack) == len(set(haystack.texts())) == 40 + evidence
        assert len(values) == decoys
        assert all(decoy.value in haystack[decoy.position].text for decoy in instance.decoys)
        assert len(instance.gold) == evidence
        assert instance.answers[0] in haystack[instance.gold[-1]].text
        if similarity == "indistinguishable":
            assert solve(instance) == {*instance.answers, *values}
            assert instance.facts["chance"] == 1 / (decoys + 1)
        else:
            assert solve(instance) == set(instance.answers)


@given(st.sampled_from([0, 3, 7, 0.1]), positions, st.integers(1, 6), st.integers(300, 900))
def test_lengths_are_filled_and_nested(decoys, position, share, tokens):
    task = load_study({"generator": "needle", "tokens": 1}).task
    short, long = build(tokens=[tokens, 2 * tokens], decoys=decoys, position=position, share=share)
    for one, other in zip(short, long, strict=True):
        assert (one.item, one.question, one.answers) == (other.item, other.question, other.answers)
        assert set(one.haystack.texts()) < set(other.haystack.texts())
        for instance, target in ((one, tokens), (other, 2 * tokens)):
            assert target - 30 < instance.tokens == task.tokenizer.count_whole(prompt(instance)) <= target


def test_an_item_is_the_same_question_under_every_condition():
    sweep = {"sentences": [30, 60], "decoys": [0, 9], "evidence": [1, 2], "similarity": ["low", "high"]}
    found = build(share=3, position=["end", 0.5], **sweep)
    assert len(found) == 32
    assert len({tuple((one.item, one.question, one.answers, one.cluster) for one in group) for group in found}) == 1


def test_more_items_or_rungs_keep_the_earlier_prompts():
    few = build(tokens=500, decoys=5, share=4, items=6)[0]
    many = build(tokens=[60_000, 500], decoys=5, share=4, items=9)[1]
    assert [(prompt(one), one.id) for one in few] == [(prompt(one), one.id) for one in many[:6]]


@pytest.mark.parametrize(
    ("settings", "haystacks"),
    [
        ({"decoys": 11}, 2),
        ({"decoys": 3}, 6),
        ({"decoys": 0}, 24),
        ({"decoys": 11, "position": "middle"}, 6),
        ({"decoys": 11, "position": 0.5}, 24),
        ({"decoys": 11, "similarity": "medium"}, 24),
        ({"decoys": 11, "similarity": "indistinguishable"}, 24),
    ],
)
def test_haystacks_are_shared_as_far_as_is_valid(settings, haystacks):
    instances = build(sentences=20, items=24, share=12, **settings)[0]
    assert (
        len({one.haystack.id for one in instances})
        == len({(one.haystack.id, one.cluster) for one in instances})
        == haystacks
    )


@pytest.mark.parametrize("position", ["random", "middle"])
def test_sharing_does_not_change_what_a_question_sees(position):
    def ranks(share):
        instances = build(sentences=12, decoys=8, items=600, share=share, position=position)[0]
        return Counter(sum(decoy.position < one.gold[0] for decoy in one.decoys) for one in instances)

    alone, shared = ranks(1), ranks(6)
    seen = [rank for rank in alone if alone[rank] > 10]
    assert stats.chi2_contingency([[counts[rank] for rank in seen] for counts in (alone, shared)]).pvalue > 0.01


@pytest.mark.parametrize(
    ("position", "low", "high"),
    [("beginning", 0, 0.36), ("middle", 0.31, 0.69), ("end", 0.64, 1), (0, 0, 0), (1, 1, 1)],
)
def test_the_gold_lies_where_it_was_asked_to(position, low, high):
    assert all(
        low <= one.facts["depth"] <= high
        for one in build(sentences=200, decoys=8, position=position, items=30, share=3)[0]
    )


def test_too_small_a_target_gives_the_minimum():
    with pytest.raises(InputError, match=r"tokens=512 is too few.* need \d,?\d\d"):
        build(tokens=512, decoys=60)


def test_too_little_filler_says_how_much_is_missing(tmp_path):
    (tmp_path / "short.txt").write_text(" ".join(f"Day {n} was dry." for n in range(100)))
    with pytest.raises(InputError, match=r"runs out at \d+ tokens, 31,\d\d\d short"):
        build(tokens="32K", data=str(tmp_path / "short.txt"))
    with pytest.raises(InputError, match="50 short of sentences=150"):
        build(sentences=150, data=str(tmp_path / "short.txt"))


def test_two_million_tokens_are_exact(data):
    ((instance,),) = build(tokens="2M", decoys=100, items=1, tokenizer="o200k_base")
    counter = load_study("curve").task.tokenizer
    assert 2_000_000 - 30 < instance.tokens == counter.count_whole(prompt(instance)) <= 2_000_000


@pytest.mark.parametrize(("wording", "pinned"), [(1, "f34b63a81182c082"), (2, "e5ecc6767eb23ea2")])
def test_the_bytes_are_pinned_in_any_process(tmp_path, monkeypatch, wording, pinned):
    monkeypatch.setenv("PYTHONHASHSEED", "random")
    command = ["generate", "quick", "--set", f"wording={wording}", "--out", tmp_path / "a.jsonl"]
    subprocess.run([sys.executable, "-m", "poisoncurve", *command], check=True)
    prompts = re.findall(r'"prompt": ?"(.*?[^\\])"', (tmp_path / "a.jsonl").read_text())
    assert len(prompts) == 192
    assert hashlib.sha256("".join(prompts).encode()).hexdigest()[:16] == pinned
