import json
import re
import shutil
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import poisoncurve
from tests.reporting.runs import HOSTILE, edited, scripted


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return scripted(tmp_path_factory.mktemp("baseline"), "old")


def test_an_equal_model_passes_against_the_three_committed_files(cli, baseline, tmp_path):
    (tmp_path / "kept").mkdir()
    for name in ("study.yaml", "trials.jsonl", "summary.json"):
        shutil.copy(baseline.folder / name, tmp_path / "kept")
    (tmp_path / "summary.md").write_text("An earlier step.\n")
    run = scripted(tmp_path / "new", "new")
    status, out, _ = cli(
        "check", run.folder, "--baseline", "kept", "--junit", "out/check.xml", "--markdown", "summary.md"
    )
    assert status == 0
    assert "Passed" in out
    assert ElementTree.parse(tmp_path / "out/check.xml").getroot().attrib == {
        "tests": "2",
        "failures": "0",
        "errors": "0",
    }
    assert (tmp_path / "summary.md").read_text().startswith("An earlier step.\n## Passed")


def test_a_regression_exits_3_and_its_text_stays_text(cli, baseline, tmp_path):
    run = scripted(tmp_path / "new", HOSTILE, 4, f"\ufffe\n# {HOSTILE}\nFinal answer: 1")
    files = ("--junit", "c.xml", "--markdown", "c.md", "--show-text")
    status, out, _ = cli("check", run.folder, "--baseline", baseline.folder, *files)
    assert "\x1b" not in out
    assert status == 3
    assert "Regressed: accuracy changed by -0.250" in out
    (failure,) = ElementTree.parse(tmp_path / "c.xml").iter("failure")
    assert failure.get("type") == "regressed"
    assert "<img src=x onerror=alert(1)>" in failure.text
    html = MarkdownIt().enable(["table", "strikethrough"]).render((tmp_path / "c.md").read_text())
    assert set(re.findall(r"<(\w+)", html)) == {
        "h2",
        "h3",
        "p",
        "ul",
        "li",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    assert html.count("&lt;img src=x onerror=alert(1)&gt; | [a](b) `c` *d* &amp;amp; $x$") == 11


def test_too_few_items_is_told_apart_and_the_count_given_passes(cli, tmp_path):
    def both(items):
        for name in ("old", "new"):
            scripted(tmp_path / name, name, items=items, share=5, sentences=10)
        return cli("check", "new", "--baseline", "old", "--json")

    status, out, _ = both(20)
    result = json.loads(out)
    assert (status, result["verdict"], result["items_needed"] % 5) == (3, "inconclusive", 0)
    assert f"--set items={result['items_needed']}" in cli("check", "new", "--baseline", "old").out
    assert both(result["items_needed"]).status == 0


@pytest.mark.parametrize("every", [1, 10])
def test_failed_calls_cannot_pass_on_either_side(baseline, tmp_path, every):
    flaky = scripted(tmp_path, "flaky", every, OSError("down"))
    for sides in ((flaky, baseline), (baseline, flaky)):
        result = poisoncurve.check(*sides, margin=0.5)
        assert (result.verdict, result.coverage) == ("incomplete", 1 - 1 / every)
        assert f"{300 // every} error in the" in result.sentences()[0]
        assert json.loads(result.json())["verdict"] == "incomplete"
        assert ElementTree.fromstring(result.junit()).get("failures") == "2"


def test_running_out_of_tokens_is_wrong(baseline):
    spent = edited(baseline, lambda r: r | {"outcome": "out_of_tokens", "correct": None} if int(r["item"]) < 30 else r)
    result = poisoncurve.check(spent, baseline)
    assert (result.verdict, result.coverage) == ("regressed", 1)


def test_a_window_that_shrank_or_a_capped_run_cannot_pass(baseline, tmp_path):
    shrunk = poisoncurve.check(scripted(tmp_path, "short", options={"window": 550}), baseline)
    assert shrunk.verdict == "incomplete"
    assert "100 beyond the run's window" in shrunk.sentences()[0]
    capped = edited(baseline, lambda row: int(row["item"]) < 90 and row, stopped="Stopped at the cap.")
    assert poisoncurve.check(capped, baseline).verdict == "incomplete"


@pytest.mark.parametrize("less", [{"sentences": 10}, {"items": 97}])
def test_a_smaller_study_is_incomplete_unless_the_part_is_asked_for(cli, baseline, tmp_path, less):
    scripted(tmp_path / "new", "new", **less)
    status, out, _ = cli("check", "new", "--baseline", baseline.folder)
    assert status == 3
    assert "Incomplete" in out and "not in the run's study" in out and "add --partial" in out
    status, out, _ = cli("check", "new", "--baseline", baseline.folder, "--partial")
    assert status == 0
    assert "only the baseline has them" in out


def test_fewer_arms_are_incomplete_and_fewer_repeats_are_not(baseline):
    def with_more(**fields):
        return [*baseline.rows, *(row | fields for row in baseline.rows)]

    summary = edited(baseline).summary
    gated = poisoncurve.Run(baseline.folder, with_more(arm="bm25:2"), summary | {"arms": ["raw", "bm25:2"]})
    assert poisoncurve.check(baseline, gated).verdict == "incomplete"
    assert poisoncurve.check(baseline, gated, arm="raw").passed
    assert poisoncurve.check(baseline, poisoncurve.Run(baseline.folder, with_more(repeat=1), summary)).passed


def test_controls_do_not_dilute_a_drop(tmp_path):
    baseline = scripted(tmp_path, "old", arms="raw,oracle+quote,closed-book")
    wrong = {"outcome": "wrong", "correct": False}
    worse = edited(baseline, lambda row: row | wrong if row["arm"] == "raw" and int(row["item"]) < 12 else row)
    assert poisoncurve.check(worse, baseline).decision[:2] == ("regressed", pytest.approx(-0.12))
    assert poisoncurve.check(worse, baseline, arm="oracle+quote").passed


def test_a_baseline_on_other_instances_is_refused(baseline):
    stale = edited(baseline, lambda row: row | {"instance": "other"} if row["item"] == "0" else row, version="0.0.1")
    with pytest.raises(poisoncurve.InputError, match=r"3 trials of the baseline .* against 0\.0\.1"):
        poisoncurve.check(baseline, stale)


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("--margin=5", "such as 0.05"),
        ("--margin=nan", "margin"),
        ("--min-coverage=95", "such as 0.95"),
        ("--length-margin=15", "such as 0.15"),
        ("--arm=rew", "'raw'"),
        ("--junit=mine.txt", "would be lost"),
        ("--markdown=summary.json", "a run's file"),
    ],
)
def test_bad_usage_exits_2(cli, baseline, tmp_path, option, said):
    for name in ("mine.txt", "summary.json"):
        (tmp_path / name).write_text("Mine.")
    status, _, error = cli("check", baseline.folder, "--baseline", baseline.folder, option)
    assert status == 2
    assert said in error


def test_a_baseline_that_is_no_run_exits_2(cli, baseline):
    status, _, error = cli("check", baseline.folder, "--baseline", "none")
    assert (status, "not a finished run" in error) == (2, True)


def test_an_arm_that_fell_is_not_hidden_by_those_that_held(tmp_path):
    baseline = scripted(tmp_path, "old", arms="raw,bm25:2,bm25:3", sentences=10)
    wrong = {"outcome": "wrong", "correct": False}
    worse = edited(baseline, lambda row: row | wrong if row["arm"] == "raw" and int(row["item"]) < 30 else row)
    result = poisoncurve.check(worse, baseline, margin=0.2)
    assert result.sentences()[0].startswith("Regressed in the raw arm: accuracy changed by -0.300")
    assert poisoncurve.check(worse, baseline, margin=0.25).passed


def test_a_control_stands_for_no_other_arm(baseline):
    oracle = edited(baseline, lambda row: row | {"arm": "oracle"}, arms=["oracle"])
    with pytest.raises(poisoncurve.InputError, match="oracle and the baseline's is raw"):
        poisoncurve.check(oracle, baseline)
    assert poisoncurve.check(edited(baseline, lambda row: row | {"arm": "bm25:2"}, arms=["bm25:2"]), baseline).passed


def test_a_lost_rung_counts_as_wrong_however_low_the_floor(baseline):
    longest = baseline.rows[-1]["condition"]
    summary = {"skipped": [{"condition": longest}], "model": baseline.summary["model"] | {"window": 550}}
    shrunk = edited(baseline, lambda row: row["condition"] != longest and row, **summary)
    result = poisoncurve.check(shrunk, baseline, min_coverage=0.5)
    assert (result.passed, result.decision.delta) == (False, 0)
    assert result.decision.low < -1 / 3
    assert "-M window" in result.sentences()[0]
