"""Folders that release 0.1 writes, with its own code from the repository's history."""

import os
import re
import shutil
import subprocess
import sys

import pytest

import poisoncurve
from benchmarks.service import serve
from benchmarks.service.state import look_up
from poisoncurve.runner.rescore import rescored
from tests.support import REQUIRE_TOOLS, ROOT

RELEASE = "89cdf4f"
KEYS = {"items": 24, "decoys": "0,5"}
SCRIPT = """
import sys, poisoncurve
quiet = dict(report=False, progress=False, items=24, decoys="0,5")
poisoncurve.run("quick", "sim/a", "simulated", **quiet)
poisoncurve.run("quick", "openai/stand-in", "served", base_url=sys.argv[1], **quiet)
poisoncurve.run("quick", "openai/stand-in", "blank", base_url=sys.argv[1], **quiet | {"decoys": "0,17"})
deny = lambda messages: "It is not Coal Pier."
poisoncurve.run("ferry/study.yaml", deny, "own", documents=[1, 4], report=False, progress=False)
"""


def ruling_out(prompt):
    """Always right, and names a decoy wherever there is one. With very many, the server gives a blank."""
    gold = look_up(prompt)
    others = [value for value in re.findall(r"\d{4}", prompt) if value != gold]
    if len(others) > 10:
        return ""
    return f"{gold} (not to be confused with {others[0]})" if others else gold


@pytest.fixture(scope="module")
def service():
    with serve(answer=ruling_out) as running:
        yield running


@pytest.fixture(scope="module")
def written(tmp_path_factory, service):
    code, folders = tmp_path_factory.mktemp("code"), tmp_path_factory.mktemp("folders")
    archive = subprocess.run(["git", "archive", RELEASE, "poisoncurve"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        (pytest.fail if REQUIRE_TOOLS else pytest.skip)("this clone lacks the commit of release 0.1")
    subprocess.run(["tar", "-x"], cwd=code, input=archive.stdout, check=True)
    shutil.copytree(ROOT / "examples" / "ferry", folders / "ferry")
    environment = os.environ | {"PYTHONPATH": str(code)}
    subprocess.run([sys.executable, "-c", SCRIPT, service.url], cwd=folders, env=environment, check=True)
    return folders


@pytest.fixture
def old(written, tmp_path, cli):
    shutil.copytree(written, tmp_path, dirs_exist_ok=True)


def accuracies(run):
    return [cell["accuracy"]["value"] for cell in run.summary["cells"]]


def again(model, out, **options):
    return poisoncurve.run("quick", model, out, report=False, progress=False, **KEYS | options)


@pytest.mark.parametrize("killed", [False, True])
def test_the_same_command_keeps_its_wording_and_buys_nothing(old, tmp_path, killed):
    before = poisoncurve.load("simulated")
    if killed:
        for name in ("study.yaml", "summary.json", "trials.jsonl"):
            (tmp_path / "simulated" / name).unlink()
    assert poisoncurve.plan("quick", "sim/a", "simulated", **KEYS)["calls"] == 0
    for _ in range(2):
        after = again("sim/a", "simulated")
        assert after.summary["calls_now"] == 0
    assert all(new.items() >= row.items() for row, new in zip(before.rows, after.rows, strict=True))


def test_a_served_models_folder_is_only_spot_checked_and_loses_its_false_curve(old, service):
    assert accuracies(poisoncurve.load("served")) == [1, 0]
    service.calls.clear()
    after = again("openai/stand-in", "served", base_url=service.url)
    assert accuracies(after) == [1, 1] and 0 < len(service.calls) <= 10
    assert all(call.prompt.endswith("Answer with the number.") for call in service.calls)


def test_a_baseline_is_scored_again_before_it_is_compared(old, cli, service, tmp_path):
    (tmp_path / "served" / "replies.sqlite").unlink()
    stored = (tmp_path / "served" / "trials.jsonl").read_bytes()
    poisoncurve.run("served/study.yaml", "sim/a", "new", report=False, progress=False, model_options={"gamma": 99})
    result = poisoncurve.compare("new", "served")
    assert result["overall"][0]["test"]["delta"] == 0
    for command in (["show", "served"], ["compare", "new", "served"], ["check", "new", "--baseline", "served"]):
        assert "which changed 24 of 48 outcomes" in cli(*command).out
    assert "Outcome: correct" in cli("show", "served", 7).out
    assert cli("report", "served").status == 0
    assert "which changed 24 of 48 outcomes" in (tmp_path / "served" / "report.html").read_text()
    assert (tmp_path / "served" / "trials.jsonl").read_bytes() == stored


def test_a_new_folder_says_how_to_match_an_old_baseline(old, cli):
    again("sim/a", "new")
    refused = cli("check", "new", "--baseline", "simulated")
    assert refused.status == 2 and "wording is 2 against 1" in refused.err and "--set wording=1" in refused.err
    again("sim/b", "matched", wording=1)
    assert cli("check", "matched", "--baseline", "simulated").status != 2


@pytest.mark.parametrize("has_data", [True, False])
def test_a_denial_is_wrong_with_or_without_the_studys_data(old, tmp_path, has_data):
    if not has_data:
        shutil.rmtree(tmp_path / "ferry")
    stored = poisoncurve.load("own")
    (current,) = rescored([stored])
    assert any(row["correct"] for row in stored.rows) and not any(row["correct"] for row in current.rows)
    assert ("without the study's data" in current.summary["caveats"][-1]) != has_data


def test_a_stored_blank_is_unanswered_and_is_not_bought_again(old, service):
    stored = poisoncurve.load("blank")
    assert accuracies(stored) == [1, 0]
    service.calls.clear()
    for run in (*rescored([stored]), again("openai/stand-in", "blank", base_url=service.url, decoys="0,17")):
        assert [cell["outcomes"] for cell in run.summary["cells"]] == [{"correct": 24}, {"error": 24}]
    assert len(service.calls) <= 10
