import json

import pytest
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

import poisoncurve
from poisoncurve.reporting import report, sides
from tests.reporting.runs import HOSTILE, edited, scripted, simulate


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    return simulate(root / "a"), simulate(root / "b", "b", options={"gamma": 2.5})


def test_each_condition_gets_mcnemars_test_with_holms_correction(runs):
    result = poisoncurve.compare(*runs)
    a, b = (run.trials.assign(n=[c["sentences"] for c in run.trials.condition]) for run in runs)
    both = a.merge(b, on=["item", "n"])
    counts = [((g.correct_x > g.correct_y).sum(), (g.correct_x < g.correct_y).sum()) for _, g in both.groupby("n")]
    p = [mcnemar([[0, gained], [lost, 0]]).pvalue for gained, lost in counts]
    tests = [cell["test"] for cell in result["cells"]]
    assert [(test["gained"], test["lost"]) for test in tests] == counts
    assert [test["p_holm"] for test in tests] == pytest.approx(multipletests(p, method="holm")[1])
    overall = result["overall"][0]["test"]
    assert overall["delta"] == pytest.approx(a.correct.mean() - b.correct.mean())
    assert (overall["clusters"], overall["verdict"]) == (100, "higher")


def test_the_order_of_trials_does_not_matter(runs):
    a, b = runs
    shuffled = poisoncurve.Run(b.folder, b.rows[::-1], b.summary)
    assert poisoncurve.compare(a, shuffled) == poisoncurve.compare(a, b)


@pytest.mark.parametrize(
    ("change", "said"), [({"seed": 1}, "seed is 0 against 1"), ({"system": "Be brief."}, "Be brief")]
)
def test_other_instances_are_refused_with_what_differs(cli, runs, tmp_path, change, said):
    other = simulate(tmp_path / "other", items=5, **change)
    status, _, error = cli("compare", runs[0].folder, other.folder)
    assert status == 2
    assert said in error


def test_only_the_identical_part_is_paired_and_the_rest_is_named(runs, tmp_path):
    other = simulate(tmp_path, "c", items=30, sentences=[10, 20])
    other = edited(other, lambda row: row | {"instance": "other"} if row["item"] == "0" else row)
    result = poisoncurve.compare(runs[0], other)
    notes = " ".join(result["notes"])
    assert result["overall"][0]["test"]["n"] == 58
    assert "the instances differ between the runs: 2 trials." in notes
    assert "only sim/a (simulated) has them: 240 trials" in notes
    assert "items is 100 against 30" in notes


def test_runs_of_one_arm_each_are_paired_across_their_arms(runs, tmp_path):
    result = poisoncurve.compare(simulate(tmp_path, arms="oracle"), runs[0])
    assert result["overall"][0]["test"]["n"] == 300
    assert "arms is oracle against raw" in " ".join(result["notes"])


def test_unanswered_pairs_are_left_out_and_counted(runs, tmp_path):
    result = poisoncurve.compare(scripted(tmp_path, "flaky", 10, OSError("down")), runs[0])
    assert result["overall"][0]["test"]["n"] == 270
    assert "30 error" in result["notes"][-1]


def test_the_page_shows_names_as_text(cli, runs, tmp_path, browse):
    named = scripted(tmp_path / "named", HOSTILE, 3)
    status, out, _ = cli("compare", named.folder, runs[0].folder)
    assert status == 0
    assert "\x1b" not in out
    assert json.loads((tmp_path / "comparison/compare.json").read_text())["a"] == f"function/{HOSTILE}"
    page = browse(tmp_path / "comparison/compare.html", width=375)
    assert "<img src=x onerror=alert(1)>" in page.inner_text("body")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_running_out_of_tokens_does_not_pass_for_a_tie(runs):
    spent = edited(runs[0], lambda r: r | {"outcome": "out_of_tokens", "correct": None} if int(r["item"]) < 50 else r)
    lost = sum(row["correct"] for row in runs[0].rows if int(row["item"]) < 50) / 300
    result = poisoncurve.compare(spent, runs[0])
    assert result["overall"][0]["test"]["delta"] == 0
    assert f"counts as wrong, as in a check, A minus B is {-lost:+.2f} [" in result["notes"][-1]


def test_repeats_and_conditions_of_an_item_do_not_narrow_a_tie(tmp_path):
    def interval(**settings):
        run = scripted(tmp_path, "a", items=20, **settings)
        result = poisoncurve.compare(run, run)
        return result["overall"][0]["test"]["low"], result["cells"][0]["test"]["low"], result["cells"][0]["a"]["low"]

    assert interval(repeats=3) == pytest.approx(interval(sentences=10))


def test_an_outside_packages_section_does_not_get_in_the_way(runs, tmp_path, monkeypatch):
    info = tmp_path / "outside_section-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: outside-section\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[poisoncurve.reporting.sections]\nmine = outside_section:SECTION\n")
    (tmp_path / "outside_section.py").write_text(
        "from poisoncurve.reporting.content import Content, Section\n"
        "SECTION = Section(99, lambda run: Content('Mine', ['Text.']))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert "Mine" in [content.title for content in report.contents(runs[0])]
    poisoncurve.compare(*runs, out=tmp_path / "out")
    assert "Paired differences" in (tmp_path / "out/compare.html").read_text()


@pytest.mark.parametrize("name", ["compare.html", "compare.json", "figures/curves.png"])
def test_someone_elses_file_in_out_is_kept(cli, runs, tmp_path, name):
    mine = tmp_path / "out" / name
    mine.parent.mkdir(parents=True)
    mine.write_text('{"a": "Mine."}')
    status, _, error = cli("compare", runs[0].folder, runs[1].folder, "--out", "out")
    assert (status, name in error) == (2, True)
    assert [path.read_text() for path in (tmp_path / "out").rglob("*.*")] == ['{"a": "Mine."}']


def test_its_own_earlier_output_is_replaced_with_no_stale_figure(runs, tmp_path):
    (tmp_path / "notes.txt").write_text("Mine.")
    poisoncurve.compare(*runs, out=tmp_path)
    failed = edited(runs[0], lambda row: row | {"outcome": "error", "correct": None})
    poisoncurve.compare(failed, runs[1], out=tmp_path)
    assert sorted(path.name for path in tmp_path.rglob("*.*")) == ["compare.html", "compare.json", "notes.txt"]
    assert "no pair was answered" in (tmp_path / "compare.html").read_text()


def test_the_wording_is_no_difference_beside_a_prompt_of_ones_own():
    new = {"prompt": "{context} {question}", "wording": "2"}
    assert sides.study_differences(new, {"prompt": new["prompt"]}) == ""
    assert sides.study_differences(new | {"prompt": "null"}, {"prompt": "null"}) == "wording is 2 against 1"
