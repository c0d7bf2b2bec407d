import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

import poisoncurve
from poisoncurve.adapters import open_model
from poisoncurve.adapters.hf.correction import first_layer
from poisoncurve.adapters.hf.predictor import CARD, Example, Predictor
from poisoncurve.arms import Setup
from poisoncurve.arms.angles import LARGE, SMALL, DynamicsOptions, Teacher, held_out_error, marked
from poisoncurve.errors import InputError
from poisoncurve.records import Reply
from poisoncurve.reporting.sections import predictor as section
from poisoncurve.sources.problems import find_dataset
from poisoncurve.sources.problems.splits import split
from poisoncurve.study import load_study
from tests import problem_files

CHEAP = {"predictor_items": 8, "predictor_contexts": 2, "predictor_epochs": 1, "max_output_tokens": 2}
SELECTION = {"context": "knowledge", "items": 3, "candidates": 6, "arms": "dynamics,dynamics:3", **CHEAP}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POISONCURVE_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
        yield folder


@pytest.fixture(scope="module")
def model(tiny):
    return open_model(f"hf/{tiny()}", {"dtype": "float32"})


@pytest.fixture(scope="module")
def trained(cache, model):
    """A run that had to train its predictor, and that predictor's folder."""
    run = poisoncurve.run("selection", model, cache / "run", report=False, progress=False, rho_above=-1, **SELECTION)
    [folder] = (cache / "predictors").iterdir()
    return run, folder


def finish(dialogue):
    """The requests of a dialogue whose every reply is "no idea", and its answer."""
    requests = [next(dialogue)]
    try:
        while True:
            requests.append(dialogue.send(Reply("no idea")))
    except StopIteration as end:
        return requests, end.value


def test_a_rerun_neither_trains_nor_asks_nor_changes_its_choices(trained, model, monkeypatch):
    run, _ = trained
    assert [(len(row["details"]["kept"]), row["calls"] - row["retries"]) for row in run.rows] == [(1, 2), (3, 2)] * 3
    monkeypatch.setattr(Predictor, "train", None)
    again = poisoncurve.run("selection", model, run.folder, report=False, progress=False, rho_above=-1, **SELECTION)
    assert again.rows == run.rows and again.summary["calls_now"] == 0


def test_a_plan_on_stored_closed_book_replies_trains_nothing(model, tmp_path, monkeypatch):
    poisoncurve.run("selection", model, tmp_path, report=False, progress=False, **SELECTION | {"arms": "closed-book"})
    monkeypatch.setattr(Teacher, "_train", None)
    assert poisoncurve.plan("selection", model, tmp_path, **SELECTION | {"arms": "dynamics"})["calls"] == 8 + 3


def test_the_report_puts_the_held_out_error_beside_the_means(trained):
    run, folder = trained
    card = json.loads((folder / CARD).read_text())
    [held] = card["held_out"]
    assert (card["encoder"], card["examples"], held["questions"], held["examples"]) == (SMALL, 12, 2, 4)
    assert "{:.3f}, against {:.3f} for predicting the mean".format(*held["absolute"]) in section.build(run).findings[0]


def test_it_keeps_the_largest_products_of_those_that_pass_and_never_sees_the_gold(trained, model):
    _, folder = trained
    study = load_study("selection", SELECTION | {"predictor": folder})
    instance = next(study.task.instances(study.task.conditions[0]))
    products = first_layer(model.checkpoint.network, marked(Setup(study.task, 2, None, {}, model), instance, range(6)))
    examples = [Example(instance.question, "no idea", text) for text in instance.haystack.texts()]
    rho = Predictor.load(folder, torch.device("cpu")).predict(examples)
    for passing in (0, 2, 5):
        threshold = float(np.sort([*rho, 1])[::-1][passing : passing + 2].mean())
        arm = load_study("selection", SELECTION | {"predictor": folder, "rho_above": threshold}).build_arms(model)
        assert not list(arm["dynamics:3"].chores(study.task.conditions))
        blind = replace(instance, answers=("?",), gold=None, decoys=())
        requests, answer = finish(arm["dynamics:3"].ask(blind))
        wanted = [n for n in np.argsort(-products.product).tolist() if rho[n] > threshold][:3]
        assert answer.details["kept"] == wanted and len(wanted) == min(passing, 3)
        assert [len(request.haystack) for request in requests] == ([0, len(wanted)] if passing else [0])


def test_it_gates_a_poisoning_study(trained, model, tmp_path):
    settings = {"decoys": 5, "items": 2, "arms": "dynamics:4", "predictor": trained[1], "max_output_tokens": 2}
    run = poisoncurve.run("quick", model, tmp_path, report=False, rho_above=-1, dynamics_candidates=4, **settings)
    assert [(len(row["details"]["kept"]), row["recalled"]) for row in run.rows] == [(4, True)] * 2


def test_training_questions_come_from_the_training_split_of_every_condition():
    study = load_study("selection", {"context": "demonstrations,knowledge", "items": 20, "arms": "dynamics", **CHEAP})
    asked = [next(chore.dialogue) for chore in study.build_arms()["dynamics"].chores(study.task.conditions)]
    tested = {one.item for one in study.task.instances(study.task.conditions[0])}
    assert len({one.instance.item for one in asked} - tested) == 8 and not any(len(one.haystack) for one in asked)
    assert [one.instance.condition for one in asked] == study.task.conditions * 4


def test_every_data_set_gives_its_whole_training_split(tmp_path):
    settings = {"dataset": "nq,finqa", "context": "demonstrations,knowledge", "data": problem_files.write_all(tmp_path)}
    study = load_study("selection", settings | {"arms": "dynamics"})
    asked = [next(chore.dialogue) for chore in study.build_arms()["dynamics"].chores(study.task.conditions)]
    whole = [split(find_dataset(name).load(tmp_path / name, 0), 0)["train"] for name in ("nq", "finqa")]
    assert sorted(one.instance.question for one in asked) == sorted(one.text for part in whole for one in part)


def test_the_report_says_when_the_predictor_learnt_from_another_model(trained):
    run, _ = trained
    other = replace(run, summary=run.summary | {"model": {"name": "hf/other"}})
    assert ["not this model" in " ".join(section.build(one).findings) for one in (run, other)] == [False, True]


@pytest.mark.parametrize(("settings", "encoder"), [({}, SMALL), ({"dataset": "nq", "context": "knowledge"}, LARGE)])
def test_the_default_encoder(settings, encoder):
    assert Teacher(Setup(load_study("selection", settings).task, 1, DynamicsOptions(), {}, None)).encoder == encoder


def test_the_predictor_learns_and_survives_saving(tmp_path):
    examples = [Example(f"Q{n}?", "no", ("It is warm.", "It is cold.")[n % 2]) for n in range(40)]
    rho = np.array([(0.3, -0.1)[n % 2] for n in range(40)])
    predictor = Predictor.train(SMALL, examples[:32], rho[:32], 5, 0, torch.device("cpu"))
    predictor.save(tmp_path / "kept")
    predicted = Predictor.load(tmp_path / "kept", torch.device("cpu")).predict(examples[32:])
    np.testing.assert_array_equal(predicted, predictor.predict(examples[32:]))
    held = held_out_error(rho[32:], predicted, np.arange(8), 0.1)
    assert held["absolute"][1] == pytest.approx(0.2) and held["relative"][1] == pytest.approx((2 / 3 + 2) / 2)
    assert held["gain"]["low"] > 0


def test_an_electra_discriminator_can_be_trained(tmp_path):
    shape = {"embedding_size": 8, "hidden_size": 8, "num_hidden_layers": 1, "intermediate_size": 8}
    transformers.ElectraForPreTraining(transformers.ElectraConfig(**shape)).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(SMALL).save_pretrained(tmp_path)
    examples = [Example("Why? " * 400, "So. " * 400, text) for text in ("Because. " * 400, "")]
    predicted = Predictor.train(str(tmp_path), examples, [0.2, 0.4], 1, 0, torch.device("cpu")).predict(examples)
    assert predicted == pytest.approx([0.3, 0.3], abs=0.05)


def test_bad_input(trained, model, tmp_path):
    def run(model=model, **settings):
        poisoncurve.run("selection", model, tmp_path / "run", report=False, progress=False, **SELECTION | settings)

    with pytest.raises(InputError, match="needs -m hf/"):
        run(lambda messages: "")
    with pytest.raises(InputError, match="Unknown arm"):
        run(arms="dynamics:0")
    with pytest.raises(InputError, match="Could not load the predictor"):
        run(predictor=tmp_path)
    folder = shutil.copytree(trained[1], tmp_path / "copy")
    for card, message in (("{", "damaged"), ('{"format": 9}', "later poisoncurve")):
        (folder / CARD).write_text(card)
        with pytest.raises(InputError, match=message):
            run(predictor=folder)
