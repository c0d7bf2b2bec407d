import csv
import json
import re
import shutil
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

import poisoncurve
from poisoncurve.reporting.formats import as_csv
from poisoncurve.reporting.site import notes
from poisoncurve.reporting.site_files import replace_site
from tests.reporting.runs import HOSTILE, edited, scripted, simulate
from tests.support import ROOT


def contents_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    runs = [
        scripted(root / "best", HOSTILE),
        simulate(root / "weak", "weak", options={"gamma": 2}),
        simulate(root / "fair", "fair", options={"gamma": 3}),
        simulate(root / "twin", "fair", options={"gamma": 3.02}),
        scripted(root / "flaky", "flaky", 2, OSError("down")),
        simulate(root / "apart", "apart", seed=1, items=20),
    ]
    return [run.folder for run in runs]


@pytest.fixture(scope="module")
def site(folders, tmp_path_factory):
    poisoncurve.leaderboard(folders, out := tmp_path_factory.mktemp("site"))
    return out


def test_ranks_ties_tables_and_marks(site):
    first, second = json.loads((site / "leaderboard.json").read_text())["tables"]
    assert [(entry["name"], entry["rank"], entry["last_rank"], entry["simulated"]) for entry in first["entries"]] == [
        (f"function/{HOSTILE}", 1, 1, False),
        ("sim/fair (simulated) [gamma=3.02]", 2, 3, True),
        ("sim/fair (simulated) [gamma=3]", 2, 3, True),
        ("sim/weak (simulated)", 4, 4, True),
        ("function/flaky", None, None, False),
    ]
    assert [entry["model"] for entry in second["entries"]] == ["sim/apart"]
    assert "seed is 1 against 0" in second["notes"][0]


def test_the_order_of_folders_and_repeats_change_nothing(folders):
    def ranked(some):
        return [
            (e["name"], e["rank"], e["area"]) for t in poisoncurve.leaderboard(some)["tables"] for e in t["entries"]
        ]

    assert ranked(folders) == ranked([*reversed(folders), folders[0] / ".." / "best"])


def test_csv_and_markdown_have_the_same_figures_and_inert_text(site):
    entries = [
        entry for table in json.loads((site / "leaderboard.json").read_text())["tables"] for entry in table["entries"]
    ]
    rows = list(csv.DictReader((site / "leaderboard.csv").read_text().splitlines()))
    assert [row["area_low"] for row in rows] == [
        str(entry["area"]["low"]) if entry["area"] else "" for entry in entries
    ]
    html = MarkdownIt().enable("table").render((site / "leaderboard.md").read_text())
    assert re.findall(r'<a href="(.*?)"', html) == [entry["report"] for entry in entries]
    assert not re.search("<img|<code|<em", html)
    assert f"<td>{entries[1]['area']['value']:.2f} [" in html


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+2", "@SUM(A1)", " =1", "\t=1"])
def test_csv_text_is_no_formula(text):
    assert as_csv([{"name": text, "delta": -1}]).splitlines()[1].startswith("'")
    assert as_csv([{"name": text, "delta": -1}]).endswith(",-1\n")


def test_in_a_browser_it_sorts_links_and_fits_a_phone(site, folders, browse):
    page = browse(site / "index.html", width=360)
    table = page.locator("table").first

    def names():
        return [re.search(r"/(\w*)", name)[1] for name in table.locator("td.model").all_inner_texts()]

    assert "<img src=x onerror=alert(1)>" in table.inner_text()
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert "function/flaky: 150 of 300 trials are unanswered" in page.inner_text("#caveats-1")
    assert table.locator("td.model", has_text="†").all_inner_texts() == ["function/flaky †"]
    assert names() == ["", "fair", "fair", "weak", "flaky"]
    table.get_by_role("button", name="area").click()
    assert names() == ["weak", "fair", "fair", "", "flaky"]
    table.get_by_role("button", name="model").click()
    assert names() == ["", "flaky", "fair", "fair", "weak"]
    table.get_by_role("link", name="sim/weak").click()
    assert page.inner_text("h1") == "small on sim/weak (simulated)"
    page.go_back()
    table.get_by_role("link", name="onerror").click()
    assert page.inner_text("h1").startswith("small on function/=1+1 <img")
    assert not (folders[0] / "report.html").exists()


def test_a_caveat_travels_into_every_format(site):
    caveat = "150 of 300 trials are unanswered (150 error)"
    entries = json.loads((site / "leaderboard.json").read_text())["tables"][0]["entries"]
    assert [entry["name"] for entry in entries if caveat in " ".join(entry["caveats"])] == ["function/flaky"]
    rows = csv.DictReader((site / "leaderboard.csv").read_text().splitlines())
    assert [row["name"] for row in rows if caveat in row["caveats"]] == ["function/flaky"]
    assert f"- function/flaky: {caveat}" in (site / "leaderboard.md").read_text()


def test_a_model_taken_off_the_board_is_unpublished_and_other_files_stay(cli, site, folders, tmp_path):
    shutil.copytree(site, tmp_path / "site")
    shutil.copy(site / "reports/small-sim-weak.html", tmp_path / "site/reports/mine.html")
    (tmp_path / "site/figures/curves-3.png").write_text("mine")
    (tmp_path / "site/reports/small-sim-apart.html").write_text("mine, in the place of a report")
    status, out, _ = cli("leaderboard", folders[4], "--out", "site")
    assert status == 0
    assert "function/flaky: 150 of 300 trials are unanswered" in out
    left = {path.name for path in (tmp_path / "site").glob("*/*")}
    assert left == {"small-function-flaky.html", "mine.html", "small-sim-apart.html", "curves-3.png"}


@pytest.mark.parametrize("name", ["index.html", "leaderboard.json", "leaderboard.md", "leaderboard.csv"])
@pytest.mark.parametrize("in_a_site", [False, True])
def test_a_file_of_the_users_own_is_not_overwritten(cli, site, folders, tmp_path, name, in_a_site):
    if in_a_site:
        shutil.copytree(site, tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_text('{"tables": []}')
    before = contents_of(tmp_path)
    status, _, error = cli("leaderboard", folders[1], "--out", ".")
    assert (status, contents_of(tmp_path)) == (2, before)
    assert "would lose it" in error


@pytest.mark.parametrize("path", ["reports/small-sim-weak.html", "figures/curves-1.png", "reports"])
@pytest.mark.parametrize("linked", [False, True])
def test_nor_is_one_in_the_place_of_a_report_or_figure(tmp_path, path, linked):
    (tmp_path / "mine").write_text("Made by poisoncurve")
    file = tmp_path / "site" / path
    file.parent.mkdir(parents=True)
    (file.symlink_to if linked else file.hardlink_to)(tmp_path / "mine")
    before = contents_of(tmp_path)
    with pytest.raises(poisoncurve.InputError, match="another --out"):
        replace_site(tmp_path / "site", dict.fromkeys(["reports/small-sim-weak.html", "figures/curves-1.png"], b""))
    assert contents_of(tmp_path) == before


def test_workers_give_the_same_board_and_nothing_is_written_to_a_run(folders):
    def stamps():
        return [path.stat().st_mtime_ns for folder in folders for path in (folder, *folder.iterdir())]

    before = stamps()
    script = "import json, poisoncurve, sys; print(json.dumps(poisoncurve.leaderboard(sys.argv[1:], workers=2)))"
    forked = subprocess.run([sys.executable, "-c", script, *folders], cwd=ROOT, capture_output=True, check=True)
    assert json.loads(forked.stdout) == poisoncurve.leaderboard(folders)
    assert stamps() == before


def test_a_control_with_a_stage_after_it_is_no_entry(tmp_path):
    (table,) = poisoncurve.leaderboard(simulate(tmp_path, arms="raw,oracle+quote", items=4))["tables"]
    assert [entry["arm"] for entry in table["entries"]] == ["raw"]


def test_each_arm_but_the_controls_is_an_entry(tmp_path):
    run = simulate(tmp_path, arms="raw,oracle,bm25:2", sentences=40, items=30)
    (table,) = poisoncurve.leaderboard(run)["tables"]
    means = run.trials.groupby("arm").correct.mean()
    assert {e["arm"]: e["area"]["value"] for e in table["entries"]} == pytest.approx(dict(means.drop("oracle")))


def test_conditions_that_only_some_models_ran_do_not_count_against_them(tmp_path):
    sweeps = {"wide": {"decoys": [0, 4], "sentences": [5, 10, 20, 40]}, "narrow": {"decoys": 0}}
    runs = [simulate(tmp_path / name, name, items=20, **sweep) for name, sweep in sweeps.items()]
    right = {"outcome": "correct", "correct": True}
    wrong = {"outcome": "wrong", "correct": False}

    def scored(row):
        decoys, sentences = row["condition"]["decoys"], row["condition"]["sentences"]
        return row | (wrong if sentences == 5 or (decoys and sentences > 10) else right)

    (table,) = poisoncurve.leaderboard([edited(run, scored) for run in runs])["tables"]
    narrow, wide = table["entries"]
    assert narrow["effective_length"] == wide["effective_length"]
    assert narrow["curve"] == wide["curve"][1:]
    assert "Left out, as not every model ran them: decoys 4." in notes(table)
