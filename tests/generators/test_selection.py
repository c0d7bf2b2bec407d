import re

import numpy as np
import pytest
from rank_bm25 import BM25Okapi

import poisoncurve
from poisoncurve.errors import InputError, RunError
from poisoncurve.evaluators.outcomes import judge
from poisoncurve.records import Reply
from poisoncurve.sources.problems import find_dataset
from poisoncurve.sources.text import words
from poisoncurve.study import load_study
from tests import problem_files

REAL = "math,champ,theoremqa,mmlu-redux,gpqa,nq,finqa"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return problem_files.write_all(tmp_path_factory.mktemp("problems"))


def run(folder, model, **settings):
    settings = {"arms": "closed-book,bm25"} | settings
    return poisoncurve.run(
        "selection", model, folder, model_options={"name": "test"}, report=False, progress=False, **settings
    )


class Reader:
    """Knows nothing, repeats an answer that it is told, and notes every prompt."""

    def __init__(self, fails_at=None):
        self.prompts, self.fails_at = [], fails_at

    def __call__(self, messages):
        if len(self.prompts) == self.fails_at:
            raise ConnectionError("gone")
        self.prompts.append(prompt := messages[-1]["content"])
        told = re.search(r"The right answer is (\w+)|Insight: (\w+)", prompt)
        return f"<think>hm</think>**Insight:** {told[1]}" if told and told[1] else told[2] if told else "No idea."


def test_the_sweep_has_the_pairings_of_the_three_tables():
    conditions = load_study("selection", {"dataset": REAL}).task.conditions
    tables = {
        kind: {one["dataset"] for one in conditions if one["context"] == kind}
        for kind in ("demonstrations", "knowledge", "memory")
    }
    assert tables == {
        "demonstrations": {"math", "gpqa", "finqa"},
        "knowledge": {"champ", "theoremqa", "nq"},
        "memory": set(REAL.split(",")),
    }


def test_answers_get_the_room_that_their_data_set_needs():
    overrides = [{}, {"dataset": "nq,math"}, {"dataset": "math", "max_output_tokens": 9}]
    assert [load_study("selection", one).design.max_output_tokens for one in overrides] == [32, 2048, 9]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dataset": "math,nq", "context": "knowledge"}, "math data set has no knowledge"),
        ({"dataset": "finq"}, "Did you mean 'finqa'"),
        ({"dataset": "math", "data": "nowhere"}, "no such file"),
        ({"dataset": "gpqa", "items": 21, "context": "demonstrations"}, "too few questions for 21 items"),
        ({"dataset": "nq", "context": "memory", "warmup": 50}, "too few for warmup=50"),
    ],
)
def test_bad_settings_are_refused_before_any_call(root, tmp_path, settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        run(tmp_path, Reader(fails_at=0), **{"data": root} | settings)


def test_candidates_are_the_best_32_of_the_corpus_in_rank_order():
    task = load_study("selection", {"context": "knowledge", "items": 20}).task
    corpus = find_dataset("houses").load(None, 0).knowledge
    reference = BM25Okapi([words(text) for text in corpus])
    for instance in task.instances(task.conditions[0]):
        scores = reference.get_scores(words(instance.question))
        offered = [scores[corpus.index(text)] for text in instance.haystack.texts()]
        assert offered == pytest.approx(np.sort(scores)[::-1][:32])
        assert [
            instance.answers[0] in words(t) or instance.answers[0] in t.split(" ")[-1]
            for t in instance.haystack.texts()
        ].index(True) == instance.gold[0]


def test_splits_are_disjoint_and_no_question_is_its_own_demonstration(root):
    task = load_study("selection", {"dataset": REAL, "data": root, "warmup": 4}).task
    items = {}
    for condition in task.conditions:
        for split in ("test", "dev", "train"):
            for instance in task.instances(condition, split, 2):
                assert items.setdefault(instance.item, (condition["dataset"], split)) == (condition["dataset"], split)
                assert len(instance.haystack)
                assert instance.question.splitlines()[0] not in instance.haystack.render()
    assert len(items) == 7 * 3 * 2


def test_every_data_set_runs_and_is_judged(root, tmp_path):
    def solver(messages):
        question = messages[-1]["content"].rpartition("Question: ")[2]
        answer = 1000 + int(re.search(r"sample s(\d+)", question)[1])
        letter = re.search(rf"\((\w)\) {answer}", question)
        return f"Answer: {letter[1] if letter else answer}"

    finished = run(tmp_path, solver, dataset=REAL, data=root, warmup=4, items=3)
    assert [cell["accuracy"]["value"] for cell in finished.summary["cells"]] == [1.0] * 26


@pytest.mark.parametrize("name", ["math", "champ", "theoremqa", "finqa", "nq"])
def test_a_solution_that_is_cut_off_is_right_only_if_it_declared_its_answer(root, name):
    task = load_study("selection", {"dataset": name, "data": root, "warmup": 4}).task
    instance = next(task.instances(task.conditions[0]))
    passing, declared = (f"{lead} {instance.answers[0]}" for lead in ("So far we have", "Answer:"))
    replies = Reply(passing), Reply(declared, "length"), Reply(passing, "length")
    assert [judge(reply, instance).correct for reply in replies] == [True, True, None]


def test_memory_holds_earlier_questions_only_and_more_items_keep_the_first(tmp_path):
    def memories(items):
        study = load_study("selection", {"context": "memory", "items": items, "warmup": 3, "arms": "bm25"})
        poisoncurve.run(study, Reader(), tmp_path / str(items), report=False, progress=False)
        return [list(study.task.instances(study.task.conditions[0], split, items)) for split in ("test", "train")]

    (few, _), (many, train) = memories(4), memories(12)
    assert [one.id for one in few] == [one.id for one in many[:4]]
    asked = [{text.splitlines()[0].removeprefix("Question: ") for text in one.haystack.texts()} for one in many]
    for number, questions in enumerate(asked):
        assert questions == asked[0] | {one.question for one in many[:number]}
        assert len(questions) == 3 + number
    assert all(set(one.haystack.texts()) == set(many[0].haystack.texts()) for one in train)
    assert all(re.fullmatch(r"Question: .*\nInsight: \w+", text) for text in many[-1].haystack.texts())


def test_memory_helps_a_reader_and_resumes_after_a_failure(tmp_path):
    settings = {"context": "memory", "items": 40, "warmup": 100}
    first, second, third = Reader(fails_at=30), Reader(), Reader(fails_at=0)
    with pytest.raises(RunError, match="gone"):
        run(tmp_path, first, **settings)
    closed, bm25 = (cell["accuracy"]["value"] for cell in run(tmp_path, second, **settings).summary["cells"])
    assert closed == 0 < 0.4 < bm25
    # Two calls for each of 139 notes; one for each bm25 trial; and the one closed-book trial that wrote no note.
    assert len(first.prompts) + len(second.prompts) == 2 * 139 + 40 + 1
    assert run(tmp_path, third, **settings).summary["calls_now"] == 0


def test_on_real_data_the_thinker_learns_the_result_and_not_the_answer(root, tmp_path):
    prompts = []

    def model(messages):
        prompts.append(messages[-1]["content"])
        return "1000"

    run(tmp_path, model, dataset="math", data=root, context="memory", warmup=2, items=20)
    thoughts = [prompt for prompt in prompts if "Result:" in prompt]
    assert len(thoughts) == 21
    for prompt in thoughts:
        assert ("was right" in prompt) == ("sample s0?" in prompt)
        assert re.findall(r"\d{4}", prompt) == ["1000"]
