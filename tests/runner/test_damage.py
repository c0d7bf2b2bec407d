"""Damaged files give up what can be read."""

import json
import random
import shutil
import tracemalloc
from pathlib import Path

import pytest

import poisoncurve
from poisoncurve import InputError, Notice
from poisoncurve.records import Reply, digest
from poisoncurve.reporting import costs
from poisoncurve.reporting.redaction import redact
from poisoncurve.runner import trials_file
from poisoncurve.runner.store import Store
from poisoncurve.sources import files
from tests.runner.folders import SETS, as_version_1, contents, edit_summary, simulate, sql

PAGE = 4096


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("whole"), items=60)


@pytest.fixture
def folder(whole, tmp_path):
    return Path(shutil.copytree(whole.folder, tmp_path / "r"))


def zeroed(data, start, length):
    return data[:start] + bytes(length) + data[start + length :]


@pytest.mark.parametrize(
    ("damage", "fewest_saved"),
    [
        (lambda data: data[:-100], 119),
        (lambda data: data[:-PAGE], 95),
        (lambda data: data[:99], 0),
        (lambda data: zeroed(data, 0, 100), 120),
        (lambda data: zeroed(data, PAGE, PAGE), 120),
        (lambda data: zeroed(data, 2 * PAGE, PAGE), 108),
        (lambda data: zeroed(data, 4 * PAGE, PAGE), 95),
        (lambda data: data.replace(b'"usage"', b'"usagf"', 1), 119),
        (lambda data: data.replace(b'"stop"', b'"st\xff\xff"', 1), 119),
        (lambda data: data.replace(b'["sim/a"', b'{"sim/a"'), 120),
    ],
    ids=["100 bytes short", "a page short", "a stub", "header", "notes", "root", "leaf", "row", "bytes", "a note"],
)
def test_a_damaged_store_is_salvaged_and_only_the_rest_is_bought(whole, folder, damage, fewest_saved):
    damaged = damage((folder / Store.file).read_bytes())
    (folder / Store.file).write_bytes(damaged)
    before = contents(folder)
    with pytest.warns(Notice, match="can be read"):
        plan = poisoncurve.plan(folder / "study.yaml", "sim/a", folder)
    assert contents(folder) == before and plan["stored"] >= fewest_saved

    with pytest.warns(Notice, match=f" {plan['stored']} replies were saved"):
        again = simulate(folder, items=60)
    assert again.summary["calls_now"] == 120 - plan["stored"]
    assert again.rows == whole.rows
    assert (folder / "replies.sqlite.damaged-1").read_bytes() == damaged


@pytest.mark.parametrize("seed", range(5))
def test_salvage_finds_long_replies_and_those_in_the_log_and_invents_none(tmp_path, seed):
    draw = random.Random(seed)
    replies = {digest(n): Reply("é" * draw.choice([0, 5, 120, 170, 700, 3000]) + str(n)) for n in range(80)}
    (tmp_path / "killed").mkdir()
    with Store(tmp_path) as store:
        for number, (key, reply) in enumerate(replies.items()):
            store.put(key, reply)
            if number == 60:
                store._query("PRAGMA wal_checkpoint(TRUNCATE)")
        for name in (Store.file, f"{Store.file}-wal"):
            shutil.copy(tmp_path / name, tmp_path / "killed")
    path = tmp_path / "killed" / Store.file
    path.write_bytes(zeroed(path.read_bytes(), 0, 16))
    with Store(path.parent, write=False, quiet=True) as store:
        assert {key: store.get(key) for key in replies} == replies

    data = (tmp_path / Store.file).read_bytes()
    for _ in range(3):
        data = zeroed(data, draw.randrange(len(data) - 600), 600)
    (tmp_path / Store.file).write_bytes(data)
    with Store(tmp_path, quiet=True) as store:
        saved = {key: store.get(key) for key in replies if store.get(key)}
    assert len(saved) > 50 and saved.items() <= replies.items()


def test_a_salvaged_store_of_release_0_1_keeps_its_wording(tmp_path):
    simulate(tmp_path, wording=1)
    as_version_1(tmp_path)
    (tmp_path / Store.file).write_bytes(zeroed((tmp_path / Store.file).read_bytes(), 0, 100))
    with Store(tmp_path, quiet=True) as store:
        assert (store.note("wording"), len(store)) == (1, 24)


def test_a_lost_table_costs_no_reply(folder):
    sql(folder, "DROP TABLE notes")
    with Store(folder, quiet=True) as store:
        assert len(store) == 120


@pytest.mark.parametrize(
    "change",
    [{"cells": None}, {"cells": []}, {"cells": [{}]}, {"curves": [None]}, {"axes": []}, {"arms": ["x"]}],
    ids=str,
)
def test_damaged_statistics_are_derived_again(whole, folder, change):
    edit_summary(folder, **change)
    run = poisoncurve.load(folder)
    assert run.complete and "summary.json is damaged" in run.summary["caveats"][-1]
    assert run.summary | {"caveats": []} == whole.summary | {"caveats": []}


@pytest.mark.parametrize("text", ["", "[1]", "null", '{"format": 2, "stu', "\0\0\0", None])
def test_an_unreadable_summary_is_rebuilt_but_cannot_show_that_the_run_is_whole(whole, folder, text):
    (folder / "summary.json").unlink()
    if text is not None:
        (folder / "summary.json").write_text(text)
    run = poisoncurve.load(folder)
    assert (run.rows, run.summary["cells"], run.label) == (whole.rows, whole.summary["cells"], whole.label)
    assert run.partial and not run.complete


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"reply"', '"said"'),
        ('"correct":true', '"correct":"true"'),
        ('"correct":true', '"correct":false'),
        ('"condition":{', '"condition":null,"was":{'),
        ('"item"', "\0\0\0"),
    ],
)
def test_a_damaged_line_costs_one_trial(whole, folder, old, new):
    path = folder / "trials.jsonl"
    path.write_text(path.read_text().replace(old, new, 1))
    run = poisoncurve.load(folder)
    assert len(run.rows) == sum(cell["trials"] for cell in run.summary["cells"]) == 119
    assert "only 119 of its 120 trials" in run.summary["caveats"][-1] and not run.complete


def test_trials_as_windows_saves_them_are_whole(whole, folder):
    path = folder / "trials.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    run = poisoncurve.load(folder)
    assert (run.rows, run.summary) == (whole.rows, whole.summary)


def test_a_merge_of_two_runs_and_a_later_release_are_refused(folder):
    path = folder / "trials.jsonl"
    path.write_text(path.read_text() + "=======\n" + path.read_text())
    with pytest.raises(InputError, match="a merge of two runs"):
        poisoncurve.load(folder)
    edit_summary(folder, format=99)
    with pytest.raises(InputError, match="later poisoncurve"):
        poisoncurve.load(folder)


def test_a_cut_run_is_shown_with_its_caveat_fails_the_check_and_is_mended_for_nothing(cli, whole, folder):
    path = folder / "trials.jsonl"
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (folder / "report.html").write_text("The whole run, by poisoncurve")
    assert "trials.jsonl is damaged" in cli("show", folder).out
    status, verdict, _ = cli("check", folder, "--baseline", simulate("b", "sim/b", items=60).folder, "--json")
    assert (status, json.loads(verdict)["verdict"]) == (3, "incomplete")
    assert "earlier report is kept" in cli("report", folder).err
    assert "trials.jsonl is damaged" in (folder / "report.html").read_text()
    with pytest.warns(Notice, match="damaged lines"):
        again = simulate(folder, items=60)
    assert (again.rows, again.summary["calls_now"]) == (whole.rows, 0)


@pytest.mark.parametrize("text", ["", "\0", "generator: [", "generator: needle\nwording: [7]"])
def test_a_damaged_study_file_loses_no_result(cli, whole, folder, text):
    (folder / "study.yaml").write_text(text)
    assert cli("show", folder).status == 0
    assert whole.rows[1]["question"] in cli("show", folder, 1).out
    assert json.loads(cli("plan", *SETS, "-m", "sim/a", "--out", folder, "--json").out)["calls"] == 0
    assert simulate(folder, items=60).summary["calls_now"] == 0


def test_a_large_run_opens_past_the_limit_on_text_in_less_memory_than_its_file(whole, folder, monkeypatch):
    rows = [row | {"repeat": repeat} for row in whole.rows for repeat in range(25)]
    (folder / "trials.jsonl").write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))
    edit_summary(folder, trials=len(rows))
    monkeypatch.setattr(files, "MAX_BYTES", 100_000)
    monkeypatch.setattr(trials_file, "_LARGE_BYTES", 100_000)
    tracemalloc.start()
    run = poisoncurve.load(folder)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (folder / "trials.jsonl").stat().st_size
    assert json.dumps(run.rows) == json.dumps(rows) and {type(row) for row in run.rows} == {dict}


@pytest.mark.parametrize("value", [None, "x", [None], {"x": "y"}], ids=str)
def test_no_damaged_key_of_the_summary_stops_a_reader(tmp_path, value):
    simulate(tmp_path / "r", items=2)
    run = simulate(tmp_path / "r", items=2)
    other = simulate(tmp_path / "other", items=2)
    for key in run.summary:
        edit_summary(run.folder, **run.summary | {key: value})
        opened = poisoncurve.load(run.folder)
        assert not poisoncurve.check(opened, other).passed, key
        assert costs.of_run(opened.summary) or key == "reused", key


def test_a_redacted_copy_of_a_repeated_run_is_sound(folder, tmp_path):
    run = simulate(folder, items=60)
    redact(run, tmp_path / "public")
    public = poisoncurve.load(tmp_path / "public").summary
    assert (public["caveats"], costs.of_run(public)) == (run.summary["caveats"], costs.of_run(run.summary))


def test_a_check_says_which_run_was_read_in_part(folder, tmp_path):
    (folder / "summary.json").unlink()
    other = simulate(tmp_path / "other", items=60)
    for runs, side in (((folder, other), "the run"), ((other, folder), "the baseline")):
        result = poisoncurve.check(*runs, margin=0.3)
        assert (result.verdict, result.coverage) == ("incomplete", 1)
        assert result.sentences()[0].startswith(f"Incomplete: {side} could be read only in part")


def test_results_beside_an_empty_store_are_kept_and_no_one_is_told_to_delete_them(folder):
    (folder / Store.file).write_bytes(b"")
    before = contents(folder)
    with pytest.raises(InputError, match=r"replies\.sqlite has lost them") as refusal:
        simulate(folder, items=60)
    assert "delete" not in str(refusal.value)
    assert contents(folder) == before
