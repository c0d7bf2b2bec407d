"""Marks are planted wherever a user's text, path or endpoint can get into a run, and sought in what is published."""

import base64
import csv
import html
import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml

import poisoncurve
from benchmarks.service import serve
from poisoncurve import plugins
from poisoncurve.evaluators.summary import summarise
from poisoncurve.reporting import report
from poisoncurve.reporting.content import Code, Content, Plot, Section, Table
from poisoncurve.reporting.redaction import portable, redact, redacted
from tests.reporting.runs import edited, simulate

MARK = "zqmark"


def published(folder):
    """The names and text of all files, with the figures inside pages."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    text = "\n".join(f"{path.relative_to(folder)} {path.read_text(errors='replace')}" for path in files)
    images = [base64.b64decode(image).decode() for image in re.findall(r"base64,([\w+/=]+)", text)]
    return html.unescape("\n".join([re.sub(r"base64,[\w+/=]+", "", text), *images]))


def marks(text):
    return set(re.findall(rf"{MARK}\w*|127\.0\.0\.1", text, re.I))


def figures_of(run):
    """The findings and tables of a report, other than its failures and its recipe."""
    shown = [content for content in report.contents(run) if content.title != "To reproduce"]
    tables = [block for content in shown for block in content.blocks if isinstance(block, Table)]
    return [table for table in tables if "reply" not in table.header], [content.findings for content in shown]


def copy_of(run, folder, change=lambda row: row, keys=None, **summary):
    """The run's three files in another folder, with changes."""
    folder.mkdir(parents=True)
    (folder / "trials.jsonl").write_text("".join(json.dumps(change(row)) + "\n" for row in run.rows))
    (folder / "summary.json").write_text(json.dumps(run.summary | summary))
    study = yaml.safe_load((run.folder / "study.yaml").read_text()) | (keys or {})
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    return folder


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """A run of the user's own table, on a server that names its model by a path."""
    root = tmp_path_factory.mktemp(f"{MARK}_folder")
    with (root / "questions.csv").open("w") as file:
        writer = csv.writer(file)
        writer.writerow(["id", f"{MARK}_column", "answer", "evidence"])
        for n in range(12):
            gold = f"{MARK}_gold{n}"
            writer.writerow([f"{MARK}_id{n}", f"{MARK}_question {n}?", gold, f"{MARK}_evidence {n} is {gold}."])
    settings = {
        "data": str(root / "questions.csv"),
        "question_column": f"{MARK}_column",
        "system": f"{MARK}_system",
        "prompt": f"{MARK}_prompt {{context}} {{question}}",
        "description": f"{MARK}_description",
        "documents": [2, 4],
        "items": 8,
        "arms": "raw,bm25:1+quote",
    }
    with serve() as service:
        options = {"base_url": service.url, "model_options": {"price": "2,10"}, "report": False, "progress": False}
        return poisoncurve.run("own-data", f"openai//{MARK}_server/ckpt", root / f"{MARK}_run", **options, **settings)


@pytest.fixture(scope="module")
def marked(own):
    """Its twin, with a mark in each other place that an adapter, an arm or a later release could fill."""

    def change(row):
        texts = {key: f"{MARK}_{key}" for key in ("reply", "chosen", "answer", "follow_up", "provider", "new_field")}
        notes = {"note": f"{MARK}_note", "votes": {f"{MARK}_vote": 2}, f"{MARK}_key?": [f"{MARK}_list"]}
        row = row | texts | {"served_model": f"/{MARK}_served/ckpt"}
        row |= {"facts": row["facts"] | notes, "details": row["details"] | notes}
        if row["item"].endswith("1"):
            row |= {"outcome": "error", "correct": None, "detail": f"{MARK}_detail"}
        return row

    options = {"adapter": f"/{MARK}_option/lora", "host": f"{MARK}_host:80", "body": json.dumps({"a": f"{MARK}_body"})}
    model = own.summary["model"] | {"options": options, "variant": options | {"nested": {"a": f"{MARK}_nested"}}}
    return copy_of(
        own,
        own.folder.parent / f"{MARK}_twin",
        change,
        {"tokenizer": f"hf//{MARK}_tokenizer/tok", "of_a_package": f"{MARK}_setting"},
        model=model,
        stopped=f"{MARK}_stop at {model['endpoint']}",
        caveats=[f"/{MARK}_served/ckpt answered for /{MARK}_server/ckpt at {model['endpoint']}."],
        sent=[{"parameters": {"user": f"{MARK}_sent", "stop": [f"{MARK}_sent"]}, "calls": 1}],
        new_field={"a": [f"{MARK}_summary"], f"/{MARK}_summary/key": 1},
    )


@pytest.fixture
def nosy(monkeypatch):
    """Installs an outside package's sections: one shows all that it can reach, and one needs the stored replies."""

    def everything(run):
        files = [path.read_text(errors="replace") for path in run.folder.iterdir() if path.is_file()]
        figure = Plot("nosy", "", lambda figure: figure.text(0, 0, run.rows[0]["question"]))
        return Content("Nosy", [Code(json.dumps([run.rows, run.summary, str(run.folder), files])), figure])

    def needy(run):
        return Content("Needy", [(run.folder / "trials.jsonl").read_text()])

    discover = plugins.discover
    outside = {"nosy": Section(1, everything), "needy": Section(2, needy)}
    monkeypatch.setattr(
        plugins, "discover", lambda package, name: discover(package, name) | (outside if name == "SECTION" else {})
    )


def test_a_site_holds_nothing_private_unless_asked(cli, own, marked, nosy, tmp_path):
    apart = copy_of(own, tmp_path / f"{MARK}_apart", lambda row: row | {"instance": "0"}, {"system": f"{MARK}_other"})
    twin = shutil.copytree(marked, tmp_path / f"{MARK}_same")
    (twin / "report.html").write_text(f"{MARK}_report. Made by poisoncurve")
    assert cli("leaderboard", twin, apart, "--out", "site", "--show-text").status == 0
    assert marks(published(tmp_path / "site")) >= {f"{MARK}_{place}" for place in ("report", "question", "server")}

    poisoncurve.leaderboard([own.folder, marked, twin, apart], tmp_path / "site")
    text = published(tmp_path / "site")
    assert marks(text) == set()
    for kept in ("openai/ckpt [", "questions.csv", "system is (private ", "ckpt answered for ckpt", "stopped early"):
        assert kept in text
    assert set(re.findall(r"The section (\S+) is left out", text)) == {"needy"}


def test_a_redacted_copy_holds_nothing_private_and_ranks_as_its_run_does(cli, own, marked, tmp_path):
    for _ in range(2):
        assert cli("redact", marked, "--out", "copy").status == 0
    assert marks(published(tmp_path / "copy")) == set()
    assert poisoncurve.leaderboard([own, tmp_path / "copy"]) == poisoncurve.leaderboard([own, marked])
    with pytest.raises(poisoncurve.InputError, match="other than a redacted run"):
        redact(own, marked)


def test_a_data_set_that_forbids_it_is_not_published_even_when_asked(own, tmp_path):
    folder = copy_of(own, tmp_path / "run", keys={"generator": "selection", "dataset": "gpqa"})
    (folder / "report.html").write_text(f"{MARK}_report")
    poisoncurve.leaderboard([folder], tmp_path / "site", show_text=True)
    assert marks(published(tmp_path / "site")) == set()
    assert "GPQA's authors ask" in (tmp_path / "site/leaderboard.md").read_text()


@pytest.mark.parametrize(
    ("study", "settings"),
    [
        ("multihop", {"arms": "raw,bm25:2,oracle,raw+verify,bm25:2+quote", "items": 4, "tokens": 1000, "hops": 2}),
        ("selection", {"arms": "closed-book,bm25:1", "items": 4, "context": "knowledge"}),
        ("lost-in-the-middle", {"task": "key-value", "items": 2, "documents": 10}),
    ],
)
def test_redaction_changes_no_number_of_a_report(tmp_path, study, settings):
    run = poisoncurve.run(study, "sim/a", tmp_path, report=False, progress=False, **settings)
    with redacted(run) as copy:
        assert figures_of(copy) == figures_of(run)


def test_nor_does_it_change_one_of_a_served_model(own):
    with redacted(own) as copy:
        assert figures_of(copy) == figures_of(portable(own))


def test_conditions_that_are_paths_stay_apart(own, tmp_path):
    def moved(entry):
        return entry | {"condition": {"encoder": f"/{MARK}_{entry['condition']['documents']}/encoder"}}

    axes = {"encoder": [f"/{MARK}_{documents}/encoder" for documents in (2, 4)]}
    run = edited(own, moved, cells=list(map(moved, own.summary["cells"])), axes=axes, curves=[], contrasts=[])
    with redacted(run) as copy:
        for shown in (copy, portable(run)):
            levels = {row["condition"]["encoder"] for row in shown.rows}
            assert (len(levels), marks(str(levels))) == (2, set())
            assert levels == set(shown.summary["axes"]["encoder"])


def test_a_runs_own_report_names_files_without_their_paths(own, marked):
    run = poisoncurve.load(marked)
    recorded = [{"key": "data", "name": "questions.csv", "sha256": "ab" * 32}]
    page = html.unescape(
        report.render(edited(run, data=recorded, stopped=f"Cannot read {own.study.resolved()['data']}"))
    )
    paths = {f"{MARK}_{place}" for place in ("server", "tokenizer", "option")}
    assert not marks(page) & paths and f"{MARK}_folder" not in page
    assert f"questions.csv, SHA-256 {'ab' * 32}" in page
    assert re.search(rf"asked for its final answer.*{MARK}_follow_up", page, re.S)
    unrecorded = report.contents(edited(run, data=[]))[-1].blocks[0]
    assert ["data", "questions.csv"] in unrecorded.rows


def test_whoever_holds_the_file_gets_the_same_instances_from_the_recipe(cli, own, tmp_path):
    run = poisoncurve.run(own.folder / "study.yaml", "sim/a", tmp_path / "first", report=False, wording=1, prompt="")
    study, command = (block.text for block in report.contents(run)[-1].blocks if isinstance(block, Code))
    Path("study.yaml").write_text(study)
    shutil.copy(own.folder.parent / "questions.csv", ".")
    assert cli(*shlex.split(command)[1:], "--out", "again").status == 0
    assert poisoncurve.load("again").rows == run.rows
    assert "wording: 1" in study and f"{MARK}_folder" not in study


def test_a_run_of_the_earlier_rules_is_published_with_its_new_scores(tmp_path):
    def as_scored_then(row):
        return row | {
            "reply": f"{row['answers'][0]} (not to be confused with 1)",
            "outcome": "hedged",
            "correct": False,
        }

    run = simulate(tmp_path / "run", items=4)
    rows = list(map(as_scored_then, run.rows))
    old = copy_of(run, tmp_path / "old", as_scored_then, format=1, **summarise(rows))
    (old / "report.html").write_text("The old numbers")
    (table,) = poisoncurve.leaderboard([old], tmp_path / "site", show_text=True)["tables"]
    (entry,) = table["entries"]
    assert entry["area"]["value"] == 1
    assert "changed 12 of 12 outcomes" in " ".join(entry["caveats"])
    page = (tmp_path / "site" / entry["report"]).read_text()
    assert "<td>1.00 [" in page and "hedged" not in page and "The old numbers" not in page
    assert poisoncurve.leaderboard(redact(old, tmp_path / "copy").folder)["tables"][0]["entries"] == [entry]
