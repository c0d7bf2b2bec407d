import pytest
import yaml

from poisoncurve.reporting import privacy
from poisoncurve.runner.folder import Run
from poisoncurve.study import load_study


def run_of(folder, **keys):
    (folder / "study.yaml").write_text(yaml.safe_dump(keys))
    return Run(folder, [], {})


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"generator": "selection", "dataset": "gpqa", "data": "/gone/x"}, "GPQA"),
        ({"generator": "selection", "dataset": ["houses", "champ"]}, "CHAMP"),
        ({"generator": "selection", "dataset": "of-a-package"}, "not installed"),
        ({"generator": "own-data", "data": "/gone/gpqa_diamond.csv"}, "GPQA"),
        ({"generator": "own-data", "data": "hf/Idavidrein/gpqa:gpqa_main:train"}, "GPQA"),
    ],
)
def test_a_data_set_that_forbids_republishing_says_so_without_its_data(tmp_path, keys, named):
    assert named in privacy.withheld(run_of(tmp_path, **keys))


def test_other_data_is_for_its_owner_to_publish(tmp_path):
    assert privacy.withheld(run_of(tmp_path, generator="selection", dataset=["houses", "math"], data=None)) is None
    assert privacy.withheld(run_of(tmp_path, generator="own-data", data="/gpqa/champions.csv")) is None


@pytest.mark.parametrize(
    ("key", "value", "shown"),
    [
        ("data", "/home/me/my files/q.csv", "q.csv"),
        ("data", "my files/q 2.csv", "q 2.csv"),
        ("data", "C:\\Users\\me\\q.csv", "q.csv"),
        ("data", "\\\\server\\share", "share"),
        ("corpus", "~/handbook/", "handbook"),
        ("tokenizer", "hf//home/me/tokenizer", "hf/tokenizer"),
        ("encoder", ["../me/one", "./me/two"], ["one", "two"]),
        ("key_of_a_package", "/srv/me/index.bin", "index.bin"),
        ("data", "null", "null"),
        ("arms", ["raw", "bm25:4+quote"], ["raw", "bm25:4+quote"]),
    ],
)
def test_a_path_is_reduced_to_its_file_name(key, value, shown):
    assert privacy.public_keys({key: value}) == privacy.portable_keys({key: value}) == {key: shown}


@pytest.mark.parametrize("key", ["prompt", "system", "description", "answer_column", "key_of_a_package"])
@pytest.mark.parametrize("text", ["Acme merger: {context} {question}", "acme", "http://acme.internal/v1"])
def test_own_text_becomes_a_hash_that_tells_studies_apart(key, text):
    public, other = privacy.public_keys({key: text}), privacy.public_keys({key: text + "!"})
    assert "acme" not in public[key].lower()
    assert public != other
    assert privacy.portable_keys({key: text}) == {key: text}


@pytest.mark.parametrize("name", ["quick", "gate", "selection", "ruler", "lost-in-the-middle"])
def test_a_built_in_study_has_nothing_to_hide(name):
    keys = load_study(name).resolved()
    assert privacy.public_keys(keys) == keys


def test_a_name_that_was_fetched_from_the_hub_stays_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(privacy.hub, "HF_HUB_CACHE", str(tmp_path))
    (tmp_path / "datasets--org--set").mkdir()
    assert privacy.public_keys({"data": "hf/org/set:test"}) == {"data": "hf/org/set:test"}


@pytest.mark.parametrize(("key", "value"), [("tokenizer", "hf/clients/tokenizer"), ("encoder", "clients/encoder")])
def test_what_may_be_a_path_or_a_hub_name_is_cut_only_in_public(key, value):
    assert "clients" not in privacy.public_keys({key: value})[key]
    assert privacy.portable_keys({key: value}) == {key: value}


@pytest.mark.parametrize(
    ("name", "weights", "portable", "public"),
    [
        ("hf/org/model", "a" * 40, "hf/org/model", "hf/org/model"),
        ("hf/clients/ckpt", "a" * 32, "hf/ckpt", "hf/ckpt"),
        ("hf//home/me/ckpt/", "a" * 32, "hf/ckpt", "hf/ckpt"),
        ("openai/org/model", None, "openai/org/model", "openai/org/model"),
        ("openai//srv/me/ckpt", None, "openai/ckpt", "openai/ckpt"),
        ("openai/accounts/me/models/m", None, "openai/accounts/me/models/m", "openai/m"),
        ("openai/clients/m.gguf", None, "openai/clients/m.gguf", "openai/m.gguf"),
    ],
)
def test_a_models_name_loses_its_path(name, weights, portable, public):
    model = {"name": name, "variant": {"weights": weights}}
    assert (privacy.portable_name(model), privacy.public_name(model)) == (portable, public)
