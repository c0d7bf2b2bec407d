import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import poisoncurve
from poisoncurve.adapters import open_model
from poisoncurve.adapters.hf.model import LocalModel
from poisoncurve.arms import Setup
from poisoncurve.errors import InputError
from poisoncurve.evaluators.corrections import analyse
from poisoncurve.probes.dynamics.cases import cases
from poisoncurve.probes.dynamics.measure import Meter
from poisoncurve.probes.dynamics.run import load
from poisoncurve.records import Reply
from poisoncurve.reporting.dynamics import dynamics
from poisoncurve.reporting.sections import dynamics as section
from poisoncurve.study import load_study

QUICK = {"decoys": 2, "sentences": 6, "items": 4, "share": 1, "max_output_tokens": 2}
QUIET = {"report": False, "progress": False}


class Reader(LocalModel):
    """Real states, and scripted replies: the last value in the prompt. Item 0 is known with no context."""

    def complete(self, requests):
        for request in requests:
            one = request.instance
            values = dict(one.decoys) | dict.fromkeys(one.gold, one.answers[0])
            text = values[max(values)] if values else one.answers[0] if one.item == "0" else "no idea"
            yield request, Reply("", "too_long") if len(request.haystack) == 4 else Reply(text)


@pytest.fixture(scope="module")
def reader(tiny):
    return Reader(str(tiny()), {})


@pytest.fixture(scope="module")
def found(reader, tmp_path_factory):
    return dynamics("quick", reader, tmp_path_factory.mktemp("probe"), contexts=3, **QUIET, **QUICK)


def steps(study, contexts, **settings):
    task = load_study(study, settings).task
    instance = next(task.instances(task.conditions[0]))
    return instance, list(cases(Setup(task, 1, None, {}, None), instance, contexts))


def test_a_poisoning_study_shows_each_role_alone_then_adds_to_the_gold():
    _, found = steps("quick", 4, **QUICK)
    alone, added = ["gold", "decoy", "decoy", "other"], ["decoy", "decoy", "other"]
    assert [(case.role, len(case.after.haystack)) for case in found] == [
        *((role, 1) for role in alone),
        *zip(added, (2, 3, 4), strict=True),
    ]
    for case in found:
        texts = case.after.haystack.texts()
        assert (case.position in case.after.instance.gold) == (case.role == "gold")
        assert texts[: case.position] + texts[case.position + 1 :] == case.before.haystack.texts()
    assert [case.role for case in steps("quick", 1, **QUICK)[1]] == ["gold", "decoy", "other"]


def test_ranked_candidates_are_added_in_their_order():
    instance, found = steps("selection", 5, context="knowledge")
    best = instance.haystack.texts()[:5]
    assert [case.after.haystack.texts() for case in found] == [[t] for t in best] + [best[:n] for n in range(2, 6)]


def test_the_numbers_follow_from_the_stored_vectors(found):
    assert len(found.rows) == 4 * 6 and load(found.folder) == found
    assert found.summary["turned_right"] == {"cases": 3, "first": 3, "stack": 3}
    for row in found.rows:
        vectors = np.load(found.folder / "dynamics" / f"{row['case']}.npz")
        for scope in ("first", "stack"):
            g, state, answer = vectors[f"{scope}_g"], row[scope]["state"], row[scope]["answer"]
            assert state["change"] == pytest.approx(row[scope]["g"], rel=1e-4)
            assert (state["verdict"] == "helps") == (state["error_with"] < state["error"])
            assert (answer["error_with"] == 0) == row["after"]["correct"]
            error = vectors[f"{scope}_answer_error"]
            if row["before"]["correct"]:
                assert answer["error"] == 0 and answer["verdict"] is None
            else:
                assert answer["rho"] == pytest.approx(-error @ g / np.linalg.norm(error) / np.linalg.norm(g), abs=1e-5)
                assert answer["ratio"] == pytest.approx(row[scope]["g"] / answer["error"] / 2, rel=1e-5)
        assert row["layers"][0]["local"] == pytest.approx(row["layers"][0]["g"], rel=1e-5)  # two sums in float32
        assert row["layers"][-1]["g"] == row["stack"]["g"]


def test_it_resumes_and_mends(found, reader, tmp_path, monkeypatch):
    folder, measure, measured = shutil.copytree(found.folder, tmp_path / "copy"), Meter.measure, []
    (folder / "dynamics" / f"{found.rows[0]['case']}.npz").unlink()
    (folder / "dynamics" / f"{found.rows[9]['case']}.npz").write_bytes(b"PK\x03\x04 cut short")
    monkeypatch.setattr(Reader, "complete", None)
    monkeypatch.setattr(Meter, "measure", lambda *given: measured.append(1) or measure(*given))
    assert dynamics("quick", reader, folder, contexts=3, **QUIET, **QUICK).rows == found.rows and len(measured) == 2

    failed = dynamics("quick", reader, folder, contexts=3, failed_only=True, **QUIET, **QUICK)
    assert failed.rows == [row for row in found.rows if row["item"] != "0"] and len(measured) == 2

    (folder / "dynamics.jsonl").write_text("")
    with pytest.raises(InputError, match="damaged"):
        load(folder)


def test_unanswered_cases_are_counted_and_left_out(reader, tmp_path):
    found = dynamics("quick", reader, tmp_path, **QUIET, **QUICK | {"items": 1})
    assert found.summary["unanswered"] == {"too_long": 2} and max(row["contexts"] for row in found.rows) == 3
    assert "2 too_long" in section.findings(found.summary)[0]


def test_nothing_to_measure(reader, tmp_path):
    found = poisoncurve.dynamics("quick", reader, tmp_path, failed_only=True, progress=False, **QUICK | {"items": 1})
    assert not found.rows and "nothing to measure" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("sign", "words"), [(1, "better than chance"), (-1, "worse than chance"), (0, "not detectably")]
)
def test_foresight_can_succeed_and_fail(found, sign, words):
    model, random, rows = found.rows[6], np.random.default_rng(0), []
    for n in range(60):
        answer = model["first"]["answer"] | {"rho": sign * (n % 2) + random.normal(0, 0.5)}
        changed = {scope: model[scope] | {"answer": answer} for scope in ("first", "stack")}
        rows.append(model | changed | {"case": str(n), "cluster": str(n), "after": model["after"] | {"correct": n % 2}})
    summary = found.summary | analyse(rows + rows)
    [sentence] = [text for text in section.findings(summary) if "One context turned" in text]
    assert "turned 30 of 60 wrong answers right" in sentence and f"first layer's geometry is {words}" in sentence


def test_exact_answers_that_a_decoy_turns_wrong_are_reported(found):
    right = [row for row in found.rows if row["contexts"] > 1 and row["before"]["correct"]]
    turned = sum(not row["after"]["correct"] for row in right)
    assert turned and not any(row["first"]["answer"]["verdict"] for row in right)
    assert f"turned {turned} of {len(right)} right answers wrong" in " ".join(section.findings(found.summary))


def test_a_copied_decoy_counts_under_a_judge_that_names_none(reader, tmp_path):
    settings = {"context": "knowledge", "items": 2, "max_output_tokens": 2}
    roles = dynamics("selection", reader, tmp_path, **QUIET, **settings).summary["roles"]
    misled = {entry["role"]: entry["misled"]["value"] for entry in roles if not entry["added"]}
    assert (misled["gold"], misled["decoy"]) == (0, 1)


def test_gold_and_decoy_are_paired_within_a_condition(found):
    def moved(role, kind, g):
        own = [row for row in found.rows if (row["role"], row["contexts"]) == (role, 1)]
        return [row | {"condition": {"context": kind}, "stack": row["stack"] | {"g": g}} for row in own]

    paired = analyse(moved("gold", "short", 2) + moved("decoy", "short", 1) + moved("decoy", "long", 9))
    assert paired["gold_minus_decoy"]["stack.g"]["value"] == 1


def test_a_runs_report_gains_the_section(found, reader, tmp_path):
    run = poisoncurve.run("quick", reader, shutil.copytree(found.folder, tmp_path / "copy"), **QUIET, **QUICK)
    plots = [block.name for block in section.build(run).blocks if hasattr(block, "draw")]
    assert plots == [f"dynamics-{name}" for name in ("polar", "types", "scatter", "layers", "contexts")]


def test_the_command_on_memory(cli, tiny, tmp_path, monkeypatch):
    complete = LocalModel.complete

    def ending(self, requests):
        """A random model's replies never end by themselves."""
        return ((request, replace(reply, stop="stop")) for request, reply in complete(self, requests))

    monkeypatch.setattr(LocalModel, "complete", ending)
    sets = ["context=memory", "warmup=2", "items=4", "max_output_tokens=2"]
    done = cli("dynamics", "-m", f"hf/{tiny()}", "--contexts", 2, "--out", "out", *(f"--set={one}" for one in sets))
    assert done.status == 0 and "0.903" in done.out and "0.770" in done.out
    rows = [json.loads(line) for line in (tmp_path / "out" / "dynamics.jsonl").read_text().splitlines()]
    assert len(rows) == 12 and not any("check each step" in row["context"] for row in rows)
    assert (tmp_path / "out" / "report.html").read_text().count("<figure") == 5
    assert len(list((tmp_path / "out" / "figures").glob("*.png"))) == 5


def test_bad_input(cli, reader, tmp_path):
    done = cli("dynamics", "quick", "-m", "sim/reader")
    assert done.status == 2 and "hf/" in done.err
    with pytest.raises(InputError, match="from 1 to 5"):
        dynamics("quick", reader, tmp_path, contexts=6)
    with pytest.raises(InputError, match="local one"):
        dynamics("quick", open_model(lambda messages: ""), tmp_path)
