"""A check is never against the run's own replies, and what it writes has the caveats and nothing private."""

import json
import shutil
from dataclasses import replace

import pytest
import yaml

import poisoncurve
from benchmarks.service import serve
from poisoncurve.evaluators.summary import summarise
from poisoncurve.reporting.redaction import redact
from tests.reporting.runs import STUDY, edited, scripted, simulate
from tests.runner.folders import as_version_1

SMALL = {"items": 30, "sentences": 10}
FILES = ("study.yaml", "trials.jsonl", "summary.json")


def copy(source, target, names=FILES, how=shutil.copy):
    target.mkdir()
    for name in names:
        how(source / name, target)
    return target


def test_a_run_is_not_its_own_baseline_but_a_second_run_is_one(cli, tmp_path):
    run = simulate(tmp_path / "run", **SMALL)
    (tmp_path / "link").symlink_to(run.folder)
    copy(run.folder, tmp_path / "dated", how=shutil.copy2)
    copy(run.folder, tmp_path / "plain")
    redact(run, tmp_path / "public")
    shutil.copytree(run.folder, tmp_path / "whole", copy_function=shutil.copy)
    for same in ("run", "run/../run", "link", "dated", "plain", "public", "whole"):
        status, _, error = cli("check", "run", "--baseline", same)
        assert (status, "its own baseline" in error) == (2, True), same
    assert simulate(tmp_path / "again", **SMALL).rows == run.rows
    assert cli("check", "run", "--baseline", "again", "--margin", 0.2).status == 0


def test_a_model_stored_under_its_weights_may_be_repeated_in_its_baselines_folder(tmp_path):
    simulate(tmp_path / "run", **SMALL)
    for name in ("first", "second"):
        kept = copy(tmp_path / "run", tmp_path / name)
        assert poisoncurve.check(simulate(tmp_path / "run", **SMALL), kept, margin=0.2).passed


@pytest.mark.parametrize("items", [10, 30, 40])
def test_a_named_function_must_be_asked_again(tmp_path, items):
    kept = copy(scripted(tmp_path / "run", "prod", **SMALL).folder, tmp_path / "kept")
    scripted(tmp_path / "fresh", "prod", **SMALL)
    assert (tmp_path / "fresh/trials.jsonl").read_bytes() == (kept / "trials.jsonl").read_bytes()
    assert poisoncurve.check(scripted(tmp_path / "fresh", "prod", **SMALL), kept, margin=0.2).passed
    shutil.copytree(tmp_path / "run", tmp_path / "whole", ignore=shutil.ignore_patterns(*FILES))
    broken = scripted(tmp_path / "whole", "prod", every=1, **SMALL | {"items": items})
    for runs in ((broken, kept), (kept, broken)):
        with pytest.raises(poisoncurve.InputError, match="same stored replies"):
            poisoncurve.check(*runs, partial=True)


def test_a_named_function_is_not_checked_on_the_undated_replies_of_its_baseline(tmp_path):
    old = edited(scripted(tmp_path / "run", "prod", **SMALL), format=1)
    assert poisoncurve.check(scripted(tmp_path / "fresh", "prod", **SMALL), old, margin=0.2).passed
    as_version_1(old.folder)
    with pytest.raises(poisoncurve.InputError, match="same stored replies"):
        poisoncurve.check(scripted(old.folder, "prod", every=1, wording=2, **SMALL), replace(old, folder=tmp_path))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Two fresh runs of one served model, and a third that took the first one's replies and added some."""
    root = tmp_path_factory.mktemp("served")
    with serve() as service:

        def run(name, **settings):
            options = {"base_url": service.url, "model_options": {"price": "0,0"}, "report": False, "progress": False}
            return poisoncurve.run(STUDY, "openai/m", root / name, **options, **(SMALL | settings))

        old, fresh = run("old"), run("fresh")
        shutil.copytree(old.folder, root / "grown")
        return old, fresh, run("grown", items=35)


def test_a_served_models_replies_must_be_its_own(served):
    old, fresh, grown = served
    assert [row["reply"] for row in fresh.rows] == [row["reply"] for row in old.rows]
    assert poisoncurve.check(fresh, old, margin=0.2).passed
    for run, baseline in ((grown, old), (old, grown)):
        with pytest.raises(poisoncurve.InputError, match="same stored reply in 30 trials"):
            poisoncurve.check(run, baseline, margin=0.2)


def test_replies_with_no_time_are_judged_by_what_is_known(served):
    def first_format(run, calls_now):
        model = {key: value for key, value in run.summary["model"].items() if key != "served"}
        rows = [{key: value for key, value in row.items() if key != "received"} for row in run.rows]
        return poisoncurve.Run(run.folder, rows, run.summary | {"format": 1, "model": model, "calls_now": calls_now})

    old, fresh, grown = served
    baseline = first_format(old, 30)
    for honest in (fresh, first_format(fresh, 30)):
        assert poisoncurve.check(honest, baseline, margin=0.2).passed
    for reused in (edited(fresh, lambda row: row | {"received": None}), first_format(fresh, 0), first_format(grown, 5)):
        with pytest.raises(poisoncurve.InputError, match="same stored reply"):
            poisoncurve.check(reused, baseline)


@pytest.fixture
def private(tmp_path):
    """A worse run and its baseline, with a secret in each place that is the user's own."""
    runs = []
    for side, every in (("new", 3), ("old", 0)):
        run = scripted(tmp_path / f"secret-{side}", "m", every, "secret reply", **SMALL)
        keys = yaml.safe_load((run.folder / "study.yaml").read_text())
        keys |= {"data": f"/home/secret/{side}.csv", "prompt": f"A secret of {side}", "system": f"secret-{side}"}
        (run.folder / "study.yaml").write_text(yaml.safe_dump(keys))
        model = {"name": "hf//home/secret/model", "endpoint": "http://secret", "options": {"host": f"secret-{side}"}}
        summary = {"model": run.summary["model"] | model, "caveats": [f"A caveat of the {side} run."]}
        stopped = "Stopped: http://secret is down." if side == "old" else None
        texts = {"question": "A secret question?", "answers": ["secret gold"]}
        runs.append(edited(run, lambda row, texts=texts: row | texts, stopped=stopped, **summary))
    return runs


def outputs(result):
    return [result.markdown(), result.junit(), result.json(), " ".join(result.sentences())]


def test_a_job_summary_has_both_runs_caveats_and_nothing_private(private):
    for text in outputs(poisoncurve.check(*private)):
        assert "secret" not in text
        assert "data is new.csv against old.csv" in text
        assert "caveat of the new run" in text and "caveat of the old run" in text and "stopped early" in text


def test_lost_answers_come_on_request_unless_their_data_set_forbids_it(private):
    for text in outputs(poisoncurve.check(*private, show_text=True))[:3]:
        assert all(f"secret {part}" in text for part in ("question", "gold", "reply"))
        assert "/home" not in text
    study = private[0].folder / "study.yaml"
    study.write_text(study.read_text() + "dataset: gpqa\n")
    for text in outputs(poisoncurve.check(*private, show_text=True)):
        assert "secret" not in text
        assert "lost answers are not shown" in text


def test_the_compare_page_has_the_caveats_and_names_a_data_file_by_its_name(private, tmp_path):
    poisoncurve.compare(*private, out=tmp_path / "out")
    for name in ("compare.html", "compare.json"):
        text = (tmp_path / "out" / name).read_text()
        assert "caveat of the new run" in text and "caveat of the old run" in text
        assert "data is new.csv against old.csv" in text and "/home" not in text
    assert len(json.loads(text)["caveats"]["b"]) == 2


def test_a_condition_that_is_a_path_is_named_by_its_file(tmp_path):
    def swept(name, every):
        run = scripted(tmp_path / name, name, every, **SMALL)
        rows = [row | {"condition": {"corpus": f"/home/secret/{kind}.txt"}} for kind in "ab" for row in run.rows]
        return poisoncurve.Run(run.folder, rows, run.summary | summarise(rows))

    result = poisoncurve.check(swept("new", 2), swept("old", 0))
    assert "corpus a.txt" in result.markdown()
    assert not any("secret" in text for text in outputs(result))
