"""No option or argument is silently ignored or misread."""

import re
from pathlib import Path

import pytest
import typer

import poisoncurve
from poisoncurve import InputError, Notice, plugins
from poisoncurve.adapters import Model, open_model
from poisoncurve.cli import build_app
from poisoncurve.generators.unused import NEEDS
from poisoncurve.study import load_study, template

pytestmark = pytest.mark.filterwarnings("error::poisoncurve.errors.Notice")


def test_every_option_with_one_value_is_refused_twice(cli):
    checked = 0
    for name, command in typer.main.get_command(build_app()).commands.items():
        for option in command.params:
            if option.param_type_name == "option" and not (option.multiple or option.is_flag):
                with pytest.raises(InputError, match="given twice"):
                    command.make_context(name, [option.opts[0], "1", option.opts[-1], "2"])
                checked += 1
    assert checked > 40


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run -m sim/a -m sim/b", "-m is given twice"),
        ("run -m sim/a --set items=2 --set items=3", "items is given twice"),
        ("run -m sim/a -M gamma=2 -M gamma=3", "gamma is given twice"),
        ("run -m sim/a --concurrency 4", "--concurrency is for a model behind an API"),
        ("run -m hf/some/model -M concurrency=4", "--concurrency is for a model behind an API"),
        ("run -m openai/m --concurrency 4 -M concurrency=8", "concurrency is given twice"),
        ("run -m sim/a --set values=uuids --set digits=6", "digits has no effect in this study"),
        ("dynamics quick --set repeats=3", "repeats has no effect on error dynamics"),
        ("dynamics --set rho_above=0.5", "rho_above has no effect on error dynamics"),
        ("export ruler --arm oracle --set arms=raw --out x", "both choose the arm"),
        ("bound -n 262,144", "write 262144"),
    ],
)
def test_what_cannot_be_done_as_meant_is_refused(cli, arguments, message):
    status, _, error = cli(*arguments.split())
    assert (status, error.count("\n")) == (2, 1) and message in error
    assert not list(Path().iterdir())


NUMBERS = ["1,500", "2,500", "4,000", "8,192", "32,768", "65,536", "131,072", "163,840", "262,144", "1,048,576"]


@pytest.mark.parametrize(
    ("key", "text"),
    [
        *((key, text) for key in ("tokens", "sentences") for text in NUMBERS),
        *(("tokens", text) for text in ("12,500", "199,999", "4K,16,384", "500,1,500", "524,288,262,144")),
        ("decoys", "1,500"),
    ],
)
def test_a_thousands_separator_is_never_taken_for_a_list(tmp_path, key, text):
    with pytest.raises(InputError, match="ambiguous"):
        load_study("quick", {key: text})
    for written in (text, f"[{text}]", f"'{text}'", f"[100, {text}]"):
        (tmp_path / "s.yaml").write_text(f"generator: needle\n{key}: {written}")
        with pytest.raises(InputError, match="ambiguous"):
            load_study(tmp_path / "s.yaml")


def test_the_message_says_how_to_write_each_meaning():
    with pytest.raises(InputError) as refusal:
        load_study("quick", {"tokens": "262,144"})
    number, listed = re.search(r"write (\d+)\..*'(.*)'", str(refusal.value)).groups()
    assert load_study("quick", {"tokens": number}).resolved()["tokens"] == 262_144
    assert load_study("quick", {"tokens": listed}).resolved()["tokens"] == [262, 144]


@pytest.mark.parametrize(
    ("key", "text"),
    [
        *(("decoys", text) for text in ("5,100", "0,100", "0,1,100", "1,10,100", "1, 500")),
        *(("sentences", text) for text in ("100,300,500", "20,200", "500,300,100", "100,300,500,1000")),
        *(("tokens", text) for text in ("300,400", "256,512,1024", "1000,500,250", "500,2000")),
    ],
)
def test_a_list_stays_a_list(tmp_path, key, text):
    size = {"sentences": 500} if key == "decoys" else {}
    levels = [int(level) for level in text.split(",")]
    assert load_study({"generator": "needle"} | size, {key: text}).resolved()[key] == levels
    (tmp_path / "s.yaml").write_text(f"generator: needle\n{key}: [{text}]")
    assert load_study(tmp_path / "s.yaml", size).resolved()[key] == levels


@pytest.mark.parametrize(
    ("study", "setting", "without", "with_it"),
    [
        ("quick", {"derank": 1}, {"arms": "raw+quote,bm25"}, {"arms": "raw,bm25:4+quote"}),
        ("quick", {"dev_items": 5}, {"arms": "bm25:4"}, {"arms": "hop:auto+verify"}),
        ("quick", {"encoder": "x"}, {"arms": "bm25:4"}, {"arms": "diverse"}),
        ("quick", {"stage_tokens": 9}, {"arms": "bm25:4"}, {"arms": "raw+verify"}),
        ("quick", {"digits": 6}, {"values": "uuids"}, {"values": "uuids,numbers"}),
        ("quick", {"data": "book.txt"}, {"filler": "noise"}, {}),
        ("lost-in-the-middle", {"encoder": "x"}, {}, {"distractors": "dense"}),
        ("selection", {"warmup": 3}, {"context": "knowledge"}, {}),
        ({"generator": "frequency", "tokens": 900}, {"alpha": 3}, {}, {"law": "zeta"}),
    ],
)
def test_a_setting_is_named_exactly_where_it_has_no_effect(study, setting, without, with_it):
    (key,) = setting
    is_an_arms = key in ("derank", "dev_items", "encoder", "stage_tokens")
    message = f"{key} has no effect"
    with pytest.warns(Notice, match=message) if is_an_arms else pytest.raises(InputError, match=message):
        load_study(study, setting | without)
    assert load_study(study, setting | with_it).resolved().items() >= setting.items()


def test_each_need_is_of_a_real_setting():
    for name, needs in NEEDS.items():
        assert needs.keys() <= plugins.find("poisoncurve.generators", "GENERATOR", name).settings.model_fields.keys()


def test_a_file_with_unused_keys_still_loads(tmp_path):
    path = tmp_path / "s.yaml"
    path.write_text(template("multihop"))
    assert load_study(path, {"arms": "raw"}).design.arms == ("raw",)
    path.write_text(template("multihop").replace("derank: 0.0", "derank: 2"))
    with pytest.warns(Notice, match="derank has no effect"):
        load_study(path, {"arms": "raw"})


def test_a_training_key_that_another_replaces_is_named(cli):
    assert "epochs has no effect" in cli("train", "quick", "-m", "sim/a", "--set=steps=5", "--set=epochs=2").err


def test_what_is_already_loaded_takes_no_settings(tmp_path):
    study = load_study("quick")
    for function in (poisoncurve.run, poisoncurve.plan, poisoncurve.dynamics, poisoncurve.diagnose, poisoncurve.train):
        with pytest.raises(InputError, match="items cannot change a study"):
            function(study, "hf/some/model", tmp_path, items=5)
    for options in ({"model_options": {"gamma": 1}}, {"concurrency": 4}, {"batch": True}):
        with pytest.raises(InputError, match="cannot change a model"):
            poisoncurve.run(study, open_model("sim/a"), tmp_path, **options)


def test_the_settings_of_all_models_reach_an_adapter_that_does_not_know_them(monkeypatch):
    assert open_model("sim/a", {"retry_tokens": "2K"}).retry_tokens == 2000
    hosted = open_model("openai/m", {"retry_tokens": 0, "base_url": "http://localhost:8000"})
    assert hosted.retry_tokens == hosted.options.retry_tokens == 0
    monkeypatch.setattr(plugins, "find", lambda *names: lambda name, options: Model(name, {}))
    model = open_model("last/any", {"retry_tokens": "300", "window": "4K"})
    assert (model.retry_tokens, model.window) == (300, 4000)
