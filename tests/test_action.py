"""The action's and the example workflow's own shell steps, run as GitHub runs them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from benchmarks.service import serve
from tests.reporting.runs import simulate
from tests.support import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOW = ROOT / "examples/leaderboard.yml"


def bash(script, folder, **variables):
    path = os.pathsep.join([str(folder / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    files = {"GITHUB_OUTPUT": str(folder / "output"), "GITHUB_STEP_SUMMARY": str(folder / "summary.md")}
    env = os.environ | files | {"PATH": path, "GITHUB_ACTION_PATH": str(ROOT), "PYTHONPATH": str(ROOT)} | variables
    (folder / "output").write_text("")
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
    status = subprocess.run(command, cwd=folder, env=env, check=False).returncode
    return status, dict(line.split("=", 1) for line in (folder / "output").read_text().splitlines())


def act(folder, inputs, run_id="1", steps=("name", "run", "check"), private="true"):
    """The exit status and outputs of the steps after the install."""
    given = {name: spec["default"] for name, spec in ACTION["inputs"].items()} | inputs
    context, outputs = {f"inputs.{name}": value for name, value in given.items()}, {}
    context |= {"github.event.repository.private": private, "steps.run.outputs.status": "0"}
    for step in (step for step in ACTION["runs"]["steps"] if step.get("id") in steps):
        env = {name: context[re.fullmatch(r"\$\{\{ (\S+) }}", value)[1]] for name, value in step["env"].items()}
        status, outputs = bash(step["run"], folder, GITHUB_RUN_ID=run_id, **env)
        if status:
            return status, outputs
        context |= {f"steps.{step['id']}.outputs.{name}": value for name, value in outputs.items()}
    return 0, outputs


def test_actionlint_accepts_the_workflow_and_the_actions_steps(tool, tmp_path):
    # actionlint reads only an action's inputs and outputs, so its steps are linted as a reusable workflow's.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {
        "runs-on": "ubuntu-latest",
        "steps": ACTION["runs"]["steps"],
        "outputs": {"verdict": ACTION["outputs"]["verdict"]["value"]},
    }
    (workflows := tmp_path / ".github/workflows").mkdir(parents=True)
    (workflows / "steps.yml").write_text(
        yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"a": job}})
    )
    (tmp_path / ".git").mkdir()
    shutil.copy(WORKFLOW, workflows)
    shutil.copy(ROOT / "action.yml", tmp_path)
    found = subprocess.run([tool("actionlint")], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (found.returncode, found.stdout) == (0, "")


def test_the_install_step_names_the_actions_own_files(tmp_path):
    (python := tmp_path / "bin/python").parent.mkdir()
    python.write_text('#!/bin/sh\nprintf "%s\\n" "$@" > arguments\n')
    python.chmod(0o755)
    (step,) = (step for step in ACTION["runs"]["steps"] if step.get("name") == "Install")
    assert bash(step["run"], tmp_path, EXTRAS="[local]")[0] == 0
    *_, constraints, package = (tmp_path / "arguments").read_text().splitlines()
    assert Path(constraints).is_file()
    assert package == f"{ROOT}[local]"


def test_a_capped_job_fails_the_next_resumes_and_the_board_is_built(tmp_path):
    import poisoncurve

    study, sizes = ROOT / "benchmarks/leaderboard-v1.yaml", {"items": 100, "tokens": 500}
    poisoncurve.run(study, "sim/old", tmp_path / "old", report=False, progress=False, **sizes)
    with serve() as service:
        inputs = {"model": "openai/new", "base-url": service.url, "out": "runs/a b", "baseline": "old"}
        inputs |= {"set": "items=100\n\n tokens=500\n", "model-options": "price=2,10", "margin": "0.2"}
        assert act(tmp_path, inputs | {"max-cost": "0.08"}) == (3, {"verdict": "incomplete"})
        assert 0 < service.bill <= 0.08
        assert act(tmp_path, inputs) == (0, {"verdict": "passed"})
        assert 100 <= service.answered <= 105  # the adapter makes a few calls of its own
    assert (tmp_path / "runs/a b/check.xml").is_file()

    (tmp_path / "runs/died").mkdir()
    jobs = yaml.safe_load(WORKFLOW.read_text())["jobs"]
    redacting, publishing = (step for job in jobs.values() for step in job["steps"] if "run" in step)
    assert [bash(redacting["run"], tmp_path, NAME=name)[0] for name in ("a b", "died")] == [0, 0]
    assert bash(publishing["run"], tmp_path)[0] == 0
    uploads = [
        step["with"]["path"] for job in jobs.values() for step in job["steps"] if "upload" in step.get("uses", "")
    ]
    public = [path for name in uploads for path in (tmp_path / name).rglob("*") if path.is_file()]
    assert {"trials.jsonl", "index.html"} <= {path.name for path in public}
    question = poisoncurve.load(tmp_path / "runs/a b").rows[0]["question"]
    for path in [*public, tmp_path / "summary.md", tmp_path / "runs/a b/check.xml"]:
        text = path.read_text(errors="replace")
        assert not [secret for secret in (question, "127.0.0.1", str(tmp_path)) if secret in text], path
    assert (
        json.loads((tmp_path / "site/leaderboard.json").read_text())["tables"][0]["entries"][0]["name"] == "openai/new"
    )
    assert re.findall("^#+ (Incomplete|Passed|Leaderboard)", (tmp_path / "summary.md").read_text(), re.M) == [
        "Incomplete",
        "Passed",
        "Leaderboard",
    ]


@pytest.mark.parametrize("inputs", [{"set": "itmes=$(touch ran)"}, {"baseline": "./run"}])
def test_cached_results_cannot_pass_a_job_whose_run_never_started(tmp_path, inputs):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/summary.json").write_text("{}")
    assert act(tmp_path, {"model": "sim/a", "out": "run"} | inputs)[0] == 2
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("inputs", "reused"),
    [
        ({"model": "openai/a", "baseline": "old"}, False),
        ({"model": "openai/a", "baseline": "old", "cache-key": "build-7"}, True),
        ({"model": "openai/a"}, True),
        ({"model": "hf/a", "baseline": "old"}, True),
    ],
)
def test_a_check_of_a_served_model_takes_no_replies_from_an_earlier_workflow_run(tmp_path, inputs, reused):
    inputs = inputs | {"base-url": "http://me:secret@localhost/v1"}
    first, retry, later = (act(tmp_path, inputs, run_id, ["name"])[1]["prefix"] for run_id in "112")
    assert (first == retry, first == later) == (True, reused)
    assert re.fullmatch(r"poisoncurve-[\da-f]+-", first)


@pytest.mark.parametrize(
    ("inputs", "private", "saved"),
    [
        ({}, "false", True),
        ({"study": "edited.yaml", "set": "items=4"}, "false", True),
        ({"study": "own.yaml"}, "false", False),
        ({"set": "items=4\n dataset=gpqa"}, "false", False),
        ({"base-url": "http://localhost/v1"}, "", False),
        ({"study": "own.yaml"}, "true", True),
        ({"study": "own.yaml", "public-cache": "true"}, "false", True),
    ],
)
def test_a_public_repository_caches_private_data_only_when_asked(tmp_path, inputs, private, saved):
    (tmp_path / "edited.yaml").write_text("# no data: here\ngenerator: needle\ndata: null\n")
    (tmp_path / "own.yaml").write_text('{"generator": "own-data", "data": "q.csv"}')
    outputs = act(tmp_path, {"model": "openai/a"} | inputs, steps=["name"], private=private)[1]
    assert outputs["save"] == str(saved).lower()


def test_a_run_smaller_than_its_baseline_is_checked_when_asked(tmp_path):
    simulate(tmp_path / "old", "old", options={"gamma": 30})
    simulate(tmp_path / "new", "new", options={"gamma": 30}, sentences=10)
    inputs = {"model": "sim/new", "out": "new", "baseline": "old"}
    found = [act(tmp_path, inputs | {"partial": partial}, steps=["check"]) for partial in ("true", "yes")]
    assert found == [(0, {"verdict": "passed"}), (2, {})]
