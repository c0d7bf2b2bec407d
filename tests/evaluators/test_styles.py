"""A score must not depend on how a reply is worded, for any generator, at any length or dose."""

import random

import pytest

import poisoncurve
from poisoncurve import plugins
from tests import hotpot, problem_files
from tests.styles import DENIES_A, OFFERS_BOTH, STANDS_BY_A, StyledReader
from tests.support import ROOT, SMOL

PROBLEMS = ["math", "champ", "theoremqa", "mmlu-redux", "gpqa", "nq", "finqa", "houses"]
STUDIES = {
    "needle": lambda folder: {"tokens": [300, 1200], "decoys": [0, 5]},
    "needle, several values": lambda folder: {
        "sentences": 30,
        "decoys": [0, 9],
        "values_per_key": 2,
        "values": "uuids",
    },
    "confusability": lambda folder: {"records": [5, 40], "distractors": "same-format"},
    "multihop": lambda folder: {"documents": [12, 30], "decoys": [0, 3]},
    "variables": lambda folder: {"tokens": [400, 900], "chains": 2},
    "frequency": lambda folder: {"tokens": [900, 1500], "asked": 3},
    "hotpotqa": lambda folder: hotpot.study(folder, documents=[2, 30]),
    "own-data": lambda folder: {"data": ROOT / "examples/ferry/questions.csv", "documents": [1, 16], "items": 4},
    "lost-in-the-middle": lambda folder: {"task": "key-value", "documents": [5, 30], "index": 0},
    "ruler": lambda folder: {"task": ["niah_multikey_2", "niah_multivalue"], "tokens": [400, 900]},
    **{
        f"selection, {name}": lambda folder, name=name: (
            {"dataset": name, "arms": "closed-book", "context": "memory", "warmup": 1}
            | ({} if name == "houses" else {"data": problem_files.write_all(folder) / name.replace("-", "_")})
        )
        for name in PROBLEMS
    },
}


def outcomes(name, folder, reader):
    """By style, with each style as one repeat of every instance."""
    folder /= reader.kind
    folder.mkdir()
    study = {"generator": name.partition(",")[0], "tokenizer": f"hf/{SMOL}", "items": 1} | STUDIES[name](folder)
    seed = random.Random(name).randrange(1000)
    out = folder / reader.name
    run = poisoncurve.run(study, reader, out, repeats=len(reader.styles), seed=seed, report=False, progress=False)
    return [(reader.styles[row["repeat"]], row["outcome"]) for row in run.rows]


def test_every_generator_and_enough_styles_are_tried():
    assert {name.partition(",")[0] for name in STUDIES} == set(plugins.discover("poisoncurve.generators", "GENERATOR"))
    assert len(set(STANDS_BY_A)) >= 60


@pytest.mark.parametrize("name", STUDIES)
def test_a_right_reader_scores_one_and_a_wrong_or_denying_one_zero(name, tmp_path):
    right = outcomes(name, tmp_path, StyledReader("right", STANDS_BY_A))
    assert not [one for one in right if one[1] != "correct"]
    wrong = outcomes(name, tmp_path, StyledReader("wrong", STANDS_BY_A))
    assert not [one for one in wrong if one[1] not in ("decoy", "wrong", "abstained")]
    denying = outcomes(name, tmp_path, StyledReader("denying", DENIES_A))
    assert not [one for one in denying if one[1] not in ("wrong", "abstained")]


@pytest.mark.parametrize("name", ["needle", "confusability", "multihop", "own-data", "hotpotqa"])
def test_a_reader_that_offers_two_answers_is_hedged(name, tmp_path):
    assert [one for one in outcomes(name, tmp_path, StyledReader("both", OFFERS_BOTH)) if one[1] != "hedged"] == []
