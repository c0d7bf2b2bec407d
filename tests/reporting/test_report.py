import pytest

import poisoncurve
from poisoncurve.reporting.report import contents
from poisoncurve.study import load_study

MARKUP = "<img src=x onerror=\"document.title='run'\"></td><script>document.title='run'</script> $x^$ \x1b[31m"


def findings(run):
    return " ".join(finding for content in contents(run) for finding in content.findings)


def test_the_page_stands_alone_and_keeps_text_as_text(tmp_path, browse):
    options = {"name": MARKUP}
    poisoncurve.run("quick", lambda _: MARKUP, tmp_path, model_options=options, system=MARKUP, items=12)
    figures = {path.name for path in (tmp_path / "figures").iterdir()}
    assert figures == {f"{name}.{kind}" for name in ("accuracy", "position", "outcomes") for kind in ("svg", "png")}
    (tmp_path / "mail").mkdir()
    page = browse((tmp_path / "report.html").rename(tmp_path / "mail" / "report.html"), width=390)
    assert page.title().startswith("quick on function/<img")
    assert page.locator("script, img[src=x], link").count() == 0
    assert page.locator("td", has_text="</td><script>").count() >= 48
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_reply_cannot_steer_the_terminal(cli):
    poisoncurve.run("quick", lambda _: MARKUP, "r", items=1, report=False)
    shown = cli("show", "r", 0).out
    assert "\x1b" not in shown and "\\x1b[31m" in shown


@pytest.mark.parametrize(
    ("settings", "sentence"),
    [
        ({}, "Accuracy falls from 1.00"),
        ({"sentences": [40, 41, 42, 43, 44], "decoys": [0, 40], "share": 2}, "5 of 5 curves. The steepest: With sent"),
        ({"items": 12}, "too few clusters"),
        ({"model_options": {"gamma": 30}}, "no decay detected"),
        ({"model_options": {"window": 900}, "tokens": [400, 800, 1600], "decoys": [0, 5]}, "900 tokens: tokens 1,600."),
        ({"arms": "raw,closed-book", "decoys": 5}, "for closed-book against raw"),
    ],
)
def test_findings_say_what_the_data_show(tmp_path, settings, sentence):
    found = findings(poisoncurve.run("quick", "sim/a", tmp_path, report=False, **settings))
    assert sentence in found and "simulated" in found


def test_it_says_when_sharing_does_not_pay(tmp_path):
    def by_haystack(messages):
        prompt = messages[-1]["content"]
        name = prompt.split("code of ")[-1].split("?")[0]
        return prompt.split(f"{name} is ")[1][:4] if prompt.index("\n\nQuestion") % 2 else "0"

    assert "Sharing does not pay" in findings(
        poisoncurve.run("quick", by_haystack, tmp_path, decoys=5, items=120, report=False)
    )


def test_figures_of_earlier_settings_are_removed(tmp_path):
    poisoncurve.run("quick", "sim/a", tmp_path)
    assert (tmp_path / "figures" / "fits.png").exists()
    poisoncurve.run("quick", "sim/a", tmp_path, decoys=5)
    assert not (tmp_path / "figures" / "fits.png").exists()


def test_dynamics_refuses_settings_that_a_loaded_study_would_ignore():
    with pytest.raises(poisoncurve.InputError, match="items cannot change"):
        poisoncurve.dynamics(load_study("selection"), items=5)
