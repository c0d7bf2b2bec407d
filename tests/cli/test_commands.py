import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from poisoncurve import DEFAULT_MODEL
from poisoncurve.sources.tokenizer import load_tokenizer

SIM = ("-m", "sim/a")


def test_run_show_and_report(cli):
    ran = cli("run", *SIM, "--set", "arms=raw,oracle")
    folder = Path("runs/quick/sim-a")
    assert ran.status == 0
    assert "(simulated)" in ran.out and f"Report: {folder / 'report.html'}" in ran.out
    assert len(re.findall(r"^\d+ +raw +\d\.\d\d \[\d\.\d\d, \d\.\d\d\]", ran.out, re.M)) == 4
    names = {path.name for path in folder.iterdir() if not path.name.startswith(".")}
    assert names == {"study.yaml", "replies.sqlite", "trials.jsonl", "summary.json", "report.html", "figures"}
    assert cli("show", folder).out == ran.out

    trials = [json.loads(line) for line in (folder / "trials.jsonl").read_text().splitlines()]
    number = next(n for n, trial in enumerate(trials) if trial["condition"]["decoys"] == 5)
    shown = cli("show", folder, number).out
    assert re.findall(r"\[GOLD [^]]* is (\d+)\.\]", shown) == trials[number]["answers"]
    assert shown.count("[DECOY ") == 5
    assert cli("show", folder, 9999).status == 2

    page = (folder / "report.html").read_text()
    for name in ("replies.sqlite", "report.html"):
        (folder / name).unlink()
    assert cli("report", folder).status == 0
    assert (folder / "report.html").read_text() == page


def test_show_notices_changed_data(cli):
    Path("book.txt").write_text(" ".join(f"Day {n} was dry." for n in range(50)))
    assert cli("run", *SIM, "--set", "data=book.txt", "--set", "decoys=1", "--set", "items=2", "--out", "r").status == 0
    Path("book.txt").write_text(" ".join(f"Day {n} was wet." for n in range(50)))
    assert "cannot be rebuilt" in cli("show", "r", 0).out


@pytest.mark.parametrize("study", ["quick", "confusability"])
def test_generate_writes_spans_and_exact_counts(cli, study):
    assert cli("generate", study, "--set", "items=2", "--out", "deep/a.jsonl").status == 0
    lines = [json.loads(line) for line in Path("deep/a.jsonl").read_text().splitlines()]
    assert len(lines) >= 8
    for line in lines:
        ((start, end),) = line["gold"]
        assert line["answers"][0] in line["prompt"][start:end] and line["question"] in line["prompt"]
        assert all(value in line["prompt"] for value in line["decoys"])
        assert line["tokens"] == load_tokenizer(DEFAULT_MODEL).count_whole(line["prompt"])


def test_a_printed_study_runs(cli):
    assert "hard-negatives" in cli("studies").out
    Path("mine.yaml").write_text(cli("studies", "dose-response").out)
    assert "no reader can beat chance" in cli("run", "mine.yaml", *SIM).out
    assert Path("runs/mine").is_dir()
    assert "generator: own-data" in cli("studies", "own-data").out


def test_a_study_is_printed_as_utf_8_in_any_locale(tmp_path):
    (tmp_path / "s.yaml").write_text("generator: needle\nsentences: 3\nsystem: Réponds", encoding="utf-8")
    command = [sys.executable, "-m", "poisoncurve", "studies", tmp_path / "s.yaml"]
    printed = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout
    assert "system: Réponds" in printed.decode()


def test_a_link_is_written_through(cli):
    Path("link.jsonl").symlink_to("real.jsonl")
    assert cli("generate", "quick", "--set", "items=1", "--out", "link.jsonl").status == 0
    assert Path("link.jsonl").is_symlink() and len(Path("real.jsonl").read_text().splitlines()) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("quik", "Did you mean 'quick'"),
        ("absent.yaml", "Cannot read absent.yaml"),
        ("broken.yaml", "not valid YAML at line"),
        ("twice.yaml", "'items' is given twice"),
        ("endpoint.yaml", "cannot set 'base_url'"),
        ("--set decoy=3", "Did you mean 'decoys'"),
        ("--set max_tokens=3", "Did you mean 'max_output_tokens'"),
        ("~no-such-user/a.yaml", "no such user"),
        ("--set decoys", "KEY=VALUE"),
        ("--set decoys=41", "needs at least sentences=41"),
        ("--set items=-1", "items='-1'"),
        ("--set items=1M", "the limit is 2,000,000"),
        ("--set tokens=4,000", "ambiguous"),
        ("thousands.yaml", "sentences=1,000 is ambiguous"),
        ("--set decoys=0.25,5", "mixes counts with shares"),
        ("--set temperature=1", "-M temperature="),
        ("--set tokens=3M", "2100000"),
        ("--set tokens=100", "too few"),
        ("--set seed=1,2", "one value"),
        ("--set position=top", "'beginning'"),
        ("--set arms=rew", "Did you mean 'raw'"),
        ("--set generator=os.system", "Unknown generator"),
        ("--set data=absent.txt", "Cannot read absent.txt"),
        ("--set tokenizer=o200k", "Did you mean 'o200k_base'"),
        ("--set prompt=Hello", "{context}"),
        (f"--set sentences={','.join(map(str, range(101, 400)))}", "1,196 conditions"),
        ("-m smol", "hf/ORG/NAME"),
        ("-m sin/a", "Did you mean 'sim'"),
        ("-M gama=1", "Did you mean 'gamma'"),
        ("-M window=100", "No condition fits"),
        ("--out broken.yaml", "Cannot use broken.yaml"),
    ],
)
def test_bad_input_gets_a_short_message_and_status_2(cli, arguments, message):
    Path("broken.yaml").write_text("generator: needle\n\titems: 3")
    Path("twice.yaml").write_text("generator: needle\nitems: 3\nitems: 4")
    Path("endpoint.yaml").write_text("generator: needle\nbase_url: http://127.0.0.1:1")
    Path("thousands.yaml").write_text("generator: needle\nsentences: [1,000]")
    status, _, error = cli("run", *(() if arguments.startswith("-m") else SIM), *arguments.split())
    assert (status, error.count("\n")) == (2, 1)
    assert message in error
    assert not Path("runs").exists()


def test_a_missing_extra_or_model_is_named(cli, monkeypatch):
    status, _, error = cli("run", "-m", "hf/./no/such/folder")
    assert status == 2 and "Could not load" in error
    monkeypatch.setitem(sys.modules, "accelerate", None)
    status, _, error = cli("run")
    assert status == 2 and 'pip install ".[local]"' in error


@pytest.mark.parametrize(
    ("arguments", "unwanted"), [(["--help"], "numpy|pydantic|rich"), (["run", *SIM], "torch|transformers|sklearn")]
)
def test_nothing_heavy_is_imported_without_need(arguments, unwanted, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "poisoncurve", *arguments]
    imports = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert re.search(r"\| +typer$", imports, re.M)
    assert not re.findall(rf"\| +({unwanted})$", imports, re.M)
