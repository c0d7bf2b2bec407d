"""GPQA (Rein et al. 2024). The diamond set is the test, and the rest of the main set the training split."""

from pathlib import Path
from typing import Any

from poisoncurve.sources import draws
from poisoncurve.sources.problems.base import Dataset, Problem, Problems
from poisoncurve.sources.problems.reading import files, main_files, multiple_choice, read_problems, text
from poisoncurve.sources.text import words

SOURCE = "hf/Idavidrein/gpqa:gpqa_{}:train"
OPTIONS = ("correct_answer", "incorrect_answer_1", "incorrect_answer_2", "incorrect_answer_3")
FIELDS = {name: [name] for name in ("question", *OPTIONS, "explanation")}


def load(path: Path | None, seed: int) -> Problems:
    diamond = main_files(path, "diamond", "main") if path else [SOURCE.format("diamond")]
    main = files(path, "main") if path else [SOURCE.format("main")]
    test, train = (read_problems(one, FIELDS, ["question", *OPTIONS], _problem) for one in (diamond, main))
    asked = {problem.question for problem in test}
    return Problems(test, [problem for problem in train if problem.question not in asked])


def _problem(row: dict[str, Any]) -> Problem:
    # The file has the right option first.
    question = text(row["question"])
    order = draws.permutation(len(OPTIONS), "gpqa", words(question)).tolist()
    return multiple_choice(question, [row[OPTIONS[n]] for n in order], order.index(0), text(row.get("explanation")))


DATASET = Dataset(
    load,
    contexts=("demonstrations", "memory"),
    judge="choice",
    task="Answer the multiple-choice science question.",
    form="Work step by step, and end with a line of the form `Answer: (letter)`.",
    room=2048,
    worked=True,
    withheld="GPQA's authors ask that its questions are not republished.",
)
