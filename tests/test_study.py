import pytest
import yaml

from poisoncurve import InputError
from poisoncurve.study import built_in, load_study, read_study


@pytest.mark.parametrize("name", sorted(set(built_in()) - {"own-data"}))
def test_a_built_in_study_loads_again_from_its_resolved_form(name, tmp_path):
    study = load_study(name)
    (tmp_path / "again.yaml").write_text(study.to_yaml())
    again = load_study(tmp_path / "again.yaml")
    assert (again.resolved(), again.task.conditions) == (study.resolved(), study.task.conditions)
    assert study.design.description
    assert name == "quick" or study.design.share == 1 or study.task.blocks >= 20


def test_overrides_read_lists_and_sizes():
    study = load_study(
        "quick", {"tokens": "4K, 1.5M", "decoys": "3", "position": "middle,0.5", "system": "Yes, be brief."}
    )
    assert [tuple(condition.values()) for condition in study.task.conditions] == [
        (tokens, 3, position) for tokens in (4000, 1_500_000) for position in ("middle", 0.5)
    ]
    assert study.resolved()["system"] == "Yes, be brief."


def test_yaml_scalars_stay_text_and_data_is_found_beside_the_file(tmp_path):
    (tmp_path / "007").write_text("Filler.")
    (tmp_path / "s.yaml").write_bytes(b"\xef\xbb\xbfgenerator: needle\r\nsentences: 1\r\nsystem: no\r\ndata: 007\r\n")
    resolved = yaml.safe_load(load_study(tmp_path / "s.yaml").to_yaml())
    assert (resolved["system"], resolved["data"], resolved["name"]) == ("no", str(tmp_path / "007"), "s")


def test_a_study_file_cannot_run_code_and_a_template_only_fills_fields(tmp_path):
    (tmp_path / "s.yaml").write_text(f"system: !!python/object/apply:os.mkdir ['{tmp_path / 'made'}']")
    assert read_study(tmp_path / "s.yaml")["system"] == [str(tmp_path / "made")]
    assert not (tmp_path / "made").exists()
    task = load_study("quick", {"prompt": '{"a": 1} {question.__class__} {context} {question}'}).task
    instance = task.block(0, task.conditions[0])[0]
    assert instance.template.around("{context}?") == ('{"a": 1} {question.__class__} ', " {context}?")


def test_a_file_may_list_without_brackets_and_leave_out_the_system_message(tmp_path):
    lines = "generator: needle\ntokens: 4K, 8K\nsystem: null\nprompt: Well, {context} {question}"
    (tmp_path / "s.yaml").write_text(lines)
    resolved = load_study(tmp_path / "s.yaml").resolved()
    assert [resolved[key] for key in ("tokens", "system", "prompt")] == [[4000, 8000], "", "Well, {context} {question}"]


def test_a_package_adds_a_generator_by_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info" / "METADATA").write_text("Name: mine\nVersion: 1")
    (tmp_path / "mine-1.dist-info" / "entry_points.txt").write_text(
        "[poisoncurve.generators]\nshelves = poisoncurve.generators.confusability:GENERATOR"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert load_study({"generator": "shelves", "records": 3}).task.conditions[0]["records"] == 3


def test_a_split_may_end_short_only_on_request():
    task = load_study("selection", {"context": "knowledge", "items": 1, "share": 7}).task
    build = task._prepared
    task._prepared = lambda block, settings: list(build(block, settings))[: max(10 - 7 * block.number, 0)]
    assert len(list(task.instances(task.conditions[0], items=50, at_most=True))) == 10
    with pytest.raises(InputError, match="too few questions"):
        list(task.instances(task.conditions[0], items=50))


@pytest.mark.parametrize("setting", ["items=1.000", "tokens=128.000", "tokens=4.000, 8.000", "decoys=2.000"])
def test_a_point_that_may_mark_thousands_is_refused_in_a_whole_number(setting):
    with pytest.raises(InputError, match="the point may mark thousands"):
        load_study("quick", dict([setting.split("=")]))


def test_a_point_in_a_fraction_stays_a_point():
    study = load_study("quick", {"decoys": "0.250", "position": "1.000", "tokens": "1.000K"}).resolved()
    assert (study["decoys"], study["position"], study["tokens"]) == (0.25, 1, 1000)
