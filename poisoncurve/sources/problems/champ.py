"""CHAMP (Mao et al. 2024). Its corpus is the concepts and hints that its annotators wrote for the problems.

Its answers are sentences, which its authors grade with a model. Here each is reduced to the values that it states, and
the few problems whose answer no rule can check are left out.
"""

import importlib.util
import re
from pathlib import Path

from poisoncurve.errors import InputError, require
from poisoncurve.sources.problems.base import Dataset, Problem, Problems
from poisoncurve.sources.problems.reading import main_files, read_object

_ALTERNATIVE = re.compile(r", or (?:equivalently|approximately|an equivalent form such as) ")
_GLOSS = re.compile(r" \((?:i\.e\.|no )[^$]*| \(none[^$]*")
_FRAME = re.compile(
    r"^(?:The limit exists and is equal to|The only possible value for the limit is|At (?:most|least)|Exactly) "
    r"| is the only possible value$"
    r"| (?:integer-valued )?(?:values|roots|zeros|inequalities|pairs|times|number|sequence)$"
)
_DENIAL = re.compile(r"^No\b|^There are no\b|\b(?:does|is) not\b")
# Words; notation that math-verify cannot read; and factorisations, which equal the polynomial in the question.
_UNCHECKABLE = re.compile(r"\b(?!sqrt|and\b)[A-Za-z]{3,}|\bor\b|\.\.\.|\d±|^\(x[^/]*\)\(x[^/]*\)$")


def load(path: Path | None, seed: int) -> Problems:
    require("math", "math_verify")
    file = main_files(path, "v0", "champ")[0] if path else _installed()
    data = read_object(file)
    try:
        corpus = {key: one["_text"].strip() for part in ("concepts", "hints") for key, one in data[part].items()}
        problems = [
            Problem(one["_text"].strip(), answers, evidence=tuple(corpus[key] for key in one["ch_list"]))
            for one in data["problems"].values()
            if (answers := stated_values(one["_answer"]))
        ]
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{file} is not in the layout of CHAMP's v0.json ({type(error).__name__}: {error}).") from None
    return Problems(problems, knowledge=list(corpus.values()))


def stated_values(answer: str) -> tuple[str, ...]:
    """The equivalent forms of an answer: expressions, `yes` or `no`. None at all if no rule can check it."""
    if _DENIAL.search(answer):
        return ("no",)
    if answer == "Yes":
        return ("yes",)
    forms = [_FRAME.sub("", form) for form in _ALTERNATIVE.split(_GLOSS.sub("", answer))]
    values = tuple("1" if form == "one" else form for form in forms if form == "one" or not _UNCHECKABLE.search(form))
    return (*values, "no") if values == ("0",) and re.search(r"\bno(?:ne)?\b|^0 (?:pairs|roots)", answer) else values


def _installed() -> Path:
    package = importlib.util.find_spec("champ_dataset")
    if package is None or package.origin is None:
        raise InputError("CHAMP comes in its authors' package. Run `pip install champ-dataset`, or --set data=v0.json.")
    return Path(package.origin).parent / "dataset_files" / "v0.json"


DATASET = Dataset(
    load,
    contexts=("knowledge", "memory"),
    judge="champ",
    task="Solve the competition problem.",
    form="Work step by step, and put the final answer in \\boxed{}: a number, an expression, all the solutions with "
    "commas between them, yes or no, or none if there is no solution.",
    room=2048,
    worked=True,
    withheld="CHAMP's authors ask that its problems are not republished.",
)
