"""Nothing that cannot be made again is overwritten."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

import poisoncurve
from poisoncurve import InputError, Notice
from poisoncurve.records import Reply
from poisoncurve.runner.store import Store
from tests.runner.folders import SETS, as_version_1, baseline_of, contents, edit_summary, simulate, sql

pytestmark = pytest.mark.filterwarnings("error::poisoncurve.errors.Notice")


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("poisoncurve.reporting.report.render", lambda run, figures: "Made by poisoncurve")


@pytest.mark.parametrize("store", ["absent", "no bytes", "empty", "half", "another run's"])
def test_results_without_their_replies_are_refused_and_untouched(cli, tmp_path, store):
    simulate("full")
    folder = baseline_of(Path("full"), Path("baseline"))
    if store == "no bytes":
        (folder / Store.file).touch()
    elif store == "another run's":
        shutil.copy(simulate("other", seed=1, items=30).folder / Store.file, folder)
    elif store != "absent":
        shutil.copy(Path("full", Store.file), folder)
        sql(folder, f"DELETE FROM replies WHERE key > '{'8' if store == 'half' else ''}'")
    before = contents(folder)
    status, _, error = cli("run", "-m", "sim/a", "--set", "items=2", "--out", folder)
    assert status == 2 and "without their replies" in error
    assert contents(folder) == before


def test_the_printed_command_brings_back_what_a_smaller_run_replaced(cli):
    model = ("-m", "sim/a", "-M", "gamma=1.5", "--out", "my runs/r")
    cli("run", *SETS, *model)
    first = poisoncurve.load("my runs/r")
    status, _, note = cli("run", "--set", "items=2", "-m", "sim/a", "--out", "my runs/r")
    assert status == 0 and "held 24 trials and now holds 8" in note

    command = shlex.split(re.search(r"To bring them back: poisoncurve (.*)", note)[1])
    assert cli(*command).status == 0
    again = poisoncurve.load("my runs/r")
    assert (again.rows, again.summary["cells"]) == (first.rows, first.summary["cells"])
    assert again.summary["calls_now"] == 0


def test_a_run_that_only_grows_says_nothing_and_keeps_no_copy(tmp_path):
    simulate(tmp_path)
    simulate(tmp_path)
    assert len(simulate(tmp_path, items=18, decoys=[0, 3, 5], arms="raw,oracle").rows) == 108
    assert not (tmp_path / "earlier").exists()


def test_an_unnamed_functions_results_are_kept(tmp_path):
    first = simulate(tmp_path, lambda messages: "1234")
    with pytest.warns(Notice, match="24 are gone or changed") as notices:
        simulate(tmp_path, lambda messages: "4321")
    kept = re.search(r"poisoncurve\.load\('(.*)'\)", str(notices[0].message))[1]
    assert poisoncurve.load(kept).rows == first.rows


def test_the_scores_of_an_earlier_release_are_kept(tmp_path):
    rows = simulate(tmp_path, wording=1).rows
    next(row for row in rows if row["correct"]).update(outcome="hedged", correct=False)
    (tmp_path / "trials.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    edit_summary(tmp_path, format=1)
    as_version_1(tmp_path)
    with pytest.warns(Notice, match="earlier release's rules"):
        assert simulate(tmp_path).summary["calls_now"] == 0
    (kept,) = (tmp_path / "earlier").iterdir()
    assert poisoncurve.load(kept).rows == rows


@pytest.mark.parametrize("name", ["report.html", "study.yaml", "summary.json", "trials.jsonl"])
def test_someone_elses_file_beside_a_store_is_kept(tmp_path, name):
    Store(tmp_path).close()
    (tmp_path / name).write_text("mine")
    with pytest.warns(Notice, match="kept in"):
        simulate(tmp_path)
    assert [path.read_text() for path in tmp_path.glob(f"earlier/*/{name}")] == ["mine"]


def test_generate_replaces_only_instances(cli):
    generate = ("generate", "quick", *SETS, "--out")
    assert cli(*generate, "a.jsonl").status == cli(*generate, "a.jsonl").status == 0
    line = json.loads(Path("a.jsonl").read_text().splitlines()[0])
    Path("answered.jsonl").write_text(json.dumps(line | {"reply": "4605"}))
    simulate("r")
    before = contents(Path())
    for target in ("answered.jsonl", "r/trials.jsonl", "r/replies.sqlite", "r/study.yaml"):
        assert "would lose it" in cli(*generate, target).err
    assert "the study reads" in cli(*generate, "a.jsonl", "--set", "data=a.jsonl").err
    assert contents(Path()) == before


def test_export_replaces_neither_rulers_prompts_nor_other_predictions(cli):
    study = {"task": "vt", "tokens": 600, "items": 2, "tokenizer": poisoncurve.DEFAULT_MODEL}
    prompts = ("export", "ruler", *(f"--set={key}={value}" for key, value in study.items()), "--out", "root")
    for folder in ("a", "b"):
        poisoncurve.run("ruler", lambda messages, reply=folder: reply, folder, report=False, **study)
    for _ in range(2):
        assert cli(*prompts).status == cli("export", "a", "--out", "root").status == 0
    Path("root/600/data/vt/validation.jsonl").write_text('{"index": 0, "input": "?", "outputs": ["A"], "length": 1}')
    before = contents(Path("root"))
    assert "other predictions" in cli("export", "b", "--out", "root").err
    assert "no export wrote" in cli(*prompts).err
    assert contents(Path("root")) == before


def test_the_probes_keep_a_folders_wording_and_its_results(cli, tiny, monkeypatch):
    def cut_at_first(self, requests):
        return ((one, Reply("7") if one.purpose == "retry" else Reply("Well,", "length")) for one in requests)

    monkeypatch.setattr("poisoncurve.adapters.hf.model.LocalModel.complete", cut_at_first)
    model = f"hf/{tiny()}"
    sizes = {"items": 2, "sentences": 2, "decoys": 1, "max_output_tokens": 2, "model_options": {"retry_tokens": 8}}

    def dynamics(out, **more):
        return poisoncurve.dynamics("quick", model, out, report=False, progress=False, **sizes | more)

    with Store(Path()) as store:
        store.set_note("wording", 1)
    first = dynamics(".", contexts=2)
    assert "wording: 1" in first.summary["settings"]
    with pytest.warns(Notice, match="To bring them back") as notices:
        dynamics(".", contexts=1)
    cli(*shlex.split(re.search(r"back: poisoncurve (.*)", str(notices[0].message))[1]))
    assert len(Path("dynamics.jsonl").read_text().splitlines()) == len(first.rows) > 0

    poisoncurve.run("quick", model, ".", **sizes)
    assert poisoncurve.diagnose("quick", model, ".", dev_items=1, **sizes).study.resolved()["wording"] == 1

    copy = baseline_of(Path(), Path("copy"))
    shutil.copy("dynamics.json", copy)
    before = contents(copy)
    with pytest.raises(InputError, match="without its replies"):
        dynamics(copy)
    with pytest.raises(InputError, match="without their replies"):
        poisoncurve.diagnose("quick", model, copy, **sizes)
    assert contents(copy) == before


def test_a_training_of_release_0_1_is_known_again(tmp_path):
    from poisoncurve.training import folder

    record = {"recipe": {"rank": 16, "instances": "abc"}, "heads": {}, "finished": True}
    folder.write(tmp_path, record)
    assert folder.wording_in(tmp_path) == 1
    assert folder.earlier(tmp_path, record["recipe"] | {"wording": 1}, begun=False)["finished"]
    with pytest.raises(InputError, match="differs in 'instances'"):
        folder.earlier(tmp_path, {"rank": 16, "instances": "xyz"}, begun=False)
    folder.write(tmp_path, record | {"recipe": None})
    with pytest.raises(InputError, match="is damaged"):
        folder.earlier(tmp_path, {}, begun=False)
