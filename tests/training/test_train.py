import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

import poisoncurve
from poisoncurve import arms, plugins
from poisoncurve.adapters import open_model
from poisoncurve.adapters.ray import ClusterModel
from poisoncurve.arms.base import request_for
from poisoncurve.errors import InputError, RunError
from poisoncurve.generators import Task
from poisoncurve.probes.attention import diagnose
from poisoncurve.study import Design, load_study
from poisoncurve.training import TrainingOptions, trainer

STUDY = {"generator": "needle", "sentences": 3, "decoys": 2, "items": 6, "share": 3, "max_output_tokens": 6}
KEYS = {"steps": 4, "save_every": 2, "learning_rate": 0.02, "heads": 2, "lora_from": 1, "rank": 4}
FLOAT = {"dtype": "float32", "device": "cpu"}
IDS = torch.arange(11, 23)[None]


def train(base, out, options=FLOAT, **keys):
    return poisoncurve.train(STUDY, f"hf/{base}", out, model_options=options, progress=False, **KEYS | keys)


def adapter(folder):
    return load_file(folder / "adapter_model.safetensors")


def logits(folder):
    return open_model(f"hf/{folder}", FLOAT).checkpoint.network(IDS).logits


@pytest.fixture(scope="module")
def trained(tiny, tmp_path_factory):
    return train(tiny(), tmp_path_factory.mktemp("trained"))


def test_steps_lower_every_term_and_see_only_the_train_split(tiny, tmp_path, monkeypatch):
    splits, block = set(), Task.block
    monkeypatch.setattr(Task, "block", lambda *args: splits.add(args[3]) or block(*args))
    first, *_, last = train(tiny(), tmp_path, steps=16, save_every=99, items=3, layers=1, reply="{answer}").record[
        "log"
    ]
    assert all(last[term] < 0.9 * first[term] for term in ("answer", "mass", "hinge", "alias"))
    assert splits == {"train"}


def test_the_result_is_the_base_model_with_the_adapter(tiny, trained):
    import peft

    assert all(".layers.1.self_attn." in name for name in adapter(trained.folder))
    assert list(trained.record["heads"]) == ["1"] and len(trained.record["heads"]["1"]) == 2
    theirs = peft.AutoPeftModelForCausalLM.from_pretrained(trained.folder)(IDS).logits
    torch.testing.assert_close(logits(trained.folder), theirs, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(theirs, logits(tiny()), atol=0.01)


def test_replies_are_never_those_of_the_base_or_of_an_earlier_adapter(tiny, trained, tmp_path):
    def run(folder, out):
        return poisoncurve.run(
            STUDY,
            f"hf/{folder}",
            tmp_path / out,
            model_options={"retry_tokens": 0},
            report=False,
            progress=False,
            items=3,
        )

    run(tiny(), "base")
    shutil.copytree(trained.folder, mine := tmp_path / "mine")
    with pytest.raises(InputError, match="holds a run of"):
        run(mine, "base")
    assert [run(mine, "run").summary["calls_now"] for _ in range(2)] == [3, 0]
    shutil.rmtree(mine)
    plain = train(tiny(), mine, mass_weight=0, hinge_weight=0, alias_weight=0)
    assert set(plain.record["log"][0]) == {"step", "answer"}
    assert run(mine, "run").summary["calls_now"] == 3


def test_an_interrupted_training_ends_with_the_same_weights(tiny, trained, tmp_path, monkeypatch):
    def interrupt(self, args, state, *_, **__):
        if state.global_step == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer.OnStep, "on_step_end", interrupt)
        train(tiny(), tmp_path)
    (tmp_path / "checkpoints" / "checkpoint-3").mkdir()  # cut off while it was being written
    (tmp_path / "checkpoints" / "checkpoint-3" / "trainer_state.json").write_text('{"global_step": 3, "ep')
    with pytest.raises(InputError, match="unfinished"):
        open_model(f"hf/{tmp_path}")
    with pytest.raises(InputError, match="differs in 'rank'"):
        train(tiny(), tmp_path, rank=2)
    resumed = train(tiny(), tmp_path, recompute=True)
    assert resumed.record["resumed_from"] == 2 and not (tmp_path / "checkpoints").exists()
    torch.testing.assert_close(adapter(tmp_path), adapter(trained.folder))
    assert train(tiny(), tmp_path) == resumed


def test_an_adapter_keeps_its_rope_and_refuses_a_changed_base(tiny, tmp_path):
    shutil.copytree(tiny(), base := tmp_path / "base")
    rope = {"rope": {"rope_type": "linear", "factor": 2.0}}
    result = train(base, tmp_path / "out", FLOAT | rope, steps=1, layers=1, lora_on="all")
    assert open_model(result.model).window == 4096
    assert adapter(result.folder)["base_model.model.model.layers.1.mlp.up_proj.lora_B.weight"].any()  # B starts at 0
    (base / "generation_config.json").write_text(json.dumps({"eos_token_id": 3}))
    with pytest.raises(InputError, match="has changed since"):
        open_model(result.model)


def test_the_command_trains_further_on_an_adapter(cli, trained, tmp_path):
    keys = ("steps=2", "items=2", "sentences=4", "decoys=1,2", "layers=0,1", "haystacks_per_step=2")
    sets = ["-M", "device=cpu", *(f"--set={key}" for key in keys)]
    status, out, _ = cli("train", "quick", "-m", trained.model, "--out", "more", *sets)
    assert status == 0 and "poisoncurve run quick -m hf/more --set=sentences=4 --set=decoys=1,2 -M device=cpu\n" in out
    assert not torch.allclose(logits(tmp_path / "more"), logits(trained.folder), atol=1e-3)


def test_a_question_that_was_trained_on_is_never_scored(tiny, tmp_path):
    rows = "".join(f"Who owns shop {n}?,Owner{n},Shop {n} belongs to Owner{n}.\n" for n in range(12))
    (tmp_path / "shops.csv").write_text("question,answer,evidence\n" + rows)
    study = {"generator": "own-data", "data": str(tmp_path / "shops.csv"), "documents": 2, "max_output_tokens": 1}
    with pytest.raises(InputError, match="Set held_out"):
        poisoncurve.train(study, f"hf/{tiny()}", tmp_path / "out")
    trained = poisoncurve.train(study, f"hf/{tiny()}", tmp_path / "out", held_out=0.5, layers=1)
    assert trained.record["questions"] == 3
    assert len(poisoncurve.run(study, trained.model, tmp_path / "fair", report=False, held_out=0.5).rows) == 6
    further = train(trained.folder, tmp_path / "further", steps=1, layers=1)
    task = load_study(study, {"held_out": 0.5}).task
    taught = task.block(0, task.conditions[0], "train")[0]
    leaks = [
        lambda out: poisoncurve.run(study, trained.model, out),
        lambda out: poisoncurve.run(study, trained.model, out, arms="closed-book"),
        lambda out: poisoncurve.run(study, further.model, out),
        lambda out: diagnose(study, trained.model, out, dev_items=1),
        lambda _: ClusterModel(open_model(trained.model), "unused").submit([request_for(taught, 1)]),
    ]
    for number, leak in enumerate(leaks):
        with pytest.raises(InputError, match="was trained on item"):
            leak(tmp_path / f"leaky{number}")


def test_a_later_question_beyond_the_window_is_refused_before_any_step(tiny, tmp_path):
    rows = [f"Who owns shop {n}?,Owner{n},Shop {n} belongs to Owner{n}." for n in range(12)]
    study = {"generator": "own-data", "data": str(tmp_path / "a.csv"), "documents": 1, "held_out": 0.5, "items": 3}
    (tmp_path / "a.csv").write_text("\n".join(["question,answer,evidence", *rows]))
    task = load_study(study).task
    last = list(task.instances(task.conditions[0], "train"))[-1].question
    longer = [row + " It is old." * 50 * row.startswith(last) for row in rows]
    (tmp_path / "b.csv").write_text("\n".join(["question,answer,evidence", *longer]))
    with pytest.raises(InputError, match=r"window of .* is 200"):
        poisoncurve.train(
            study, f"hf/{tiny()}", tmp_path / "out", data=tmp_path / "b.csv", model_options={"window": 200}
        )


def test_a_task_whose_splits_share_their_facts_is_refused(tiny, tmp_path):
    with pytest.raises(InputError, match="same facts"):
        poisoncurve.train("selection", f"hf/{tiny()}", tmp_path, context="knowledge")


def test_running_out_of_memory_names_the_remedies(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer.AntiPoisonTrainer, "compute_loss", lambda *_, **__: torch.empty(1 << 60))
    with pytest.raises(RunError, match=r"Out of memory.*recompute=true"):
        train(tiny(), tmp_path, layers=1)


def test_no_training_key_hides_a_key_of_a_study():
    generators = plugins.discover("poisoncurve.generators", "GENERATOR").values()
    models = [Design, *(generator.settings for generator in generators), *(kind.options for kind in arms.kinds())]
    assert not {key for model in models for key in model.model_fields} & set(TrainingOptions.model_fields)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-m", "sim/x"], "Only a local model"),
        (["--set", "mass_wieght=1"], "Did you mean 'mass_weight'"),
        (["--set", "hinge_weight=-1"], "hinge_weight"),
        (["--set", "learning_rate=5e4"], "learning_rate"),
        (["--set", "out=x"], "Unknown setting 'out'"),
        (["--set", "reply=yes"], "must hold {answer}"),
        (["--set", "reply={question} {answer}"], "not {question}"),
        (["--set", "layers=0,2"], "layers 0 to 1, not 2"),
        (["--set", "layers=0", "--set", "lora_from=1"], "below lora_from"),
        (["--set", "tokens=3K"], "window"),
        (["--set", "items=1", "--out", "."], "files that no training wrote"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(cli, tiny, tmp_path, arguments, message):
    (tmp_path / "notes.txt").write_text("mine")
    model = [] if "-m" in arguments else ["-m", f"hf/{tiny()}"]
    status, _, err = cli("train", "quick", *model, *arguments)
    assert status == 2 and message in err
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["notes.txt"]
