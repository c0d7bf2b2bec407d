"""Natural Questions (Kwiatkowski et al. 2019), with the Wikipedia passages that Liu et al. 2023 give each question."""

from pathlib import Path
from typing import Any

from poisoncurve.sources.files import fetch
from poisoncurve.sources.lost_in_the_middle import ORACLE
from poisoncurve.sources.problems.base import Dataset, Problem, Problems
from poisoncurve.sources.problems.reading import BadRow, main_files, read_problems, text
from poisoncurve.sources.text import as_phrase, without_article

FIELDS = {"question": ["question"], "answers": ["answers", "answer"], "ctxs": ["ctxs"]}


def load(path: Path | None, seed: int) -> Problems:
    corpus: list[str] = []

    def problem(row: dict[str, Any]) -> Problem | None:
        answers, passages = row["answers"], row.get("ctxs") or []
        if not isinstance(answers, list) or not (answers := tuple(filter(None, map(text, answers)))):
            raise BadRow('answers must be a JSON list such as ["Paris"]')
        if not isinstance(passages, list) or not all(isinstance(one, dict) and one.get("text") for one in passages):
            raise BadRow("ctxs must be a list of objects with a title and a text")
        texts = [f"{text(one.get('title'))}\n{text(one['text'])}".strip() for one in passages]
        corpus.extend(texts)
        if any(as_phrase(without_article(answer)) in as_phrase(text(row["question"])) for answer in answers):
            return None  # any reply that repeats the question would be right
        gold = tuple(shown for shown, one in zip(texts, passages, strict=True) if one.get("isgold"))
        return Problem(text(row["question"]), answers, evidence=gold or None)

    sources = main_files(path, "oracle", "nq") if path else [fetch(ORACLE, Path(ORACLE).name)]
    return Problems(read_problems(sources, FIELDS, ["question", "answers"], problem), knowledge=corpus)


DATASET = Dataset(
    load,
    contexts=("knowledge", "memory"),
    judge="span",
    task="Answer the question.",
    form={1: "Give only the answer, in a few words.", 2: 'Give your final answer after "Answer:", in a few words.'},
    room=48,
    folders=("lost_in_the_middle", "nq_open"),
)
