import json
import shutil
import sqlite3
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

import poisoncurve
from poisoncurve.adapters.hf.chat import Chat
from poisoncurve.adapters.hf.engine import Engine, Job
from poisoncurve.adapters.hf.model import LocalModel
from poisoncurve.adapters.hf.rotary import rotations
from poisoncurve.adapters.hf.tap import tap
from poisoncurve.adapters.hf.tokens import tokenize, value_step
from poisoncurve.probes.attention import diagnose, diagnostics, probe
from poisoncurve.probes.attention.measure import measure
from poisoncurve.probes.heads import answer_step, choose_heads
from poisoncurve.records import DOCUMENTS, Haystack, Pool, Request
from poisoncurve.reporting import attention_tables, report
from poisoncurve.reporting.page import write_page
from poisoncurve.reporting.sections import attention, attention_noise
from poisoncurve.study import load_study
from tests.adapters.test_tap import IDS, READABLE, build
from tests.support import ROOT, SMOL

SMALL = {"sentences": [8, 12], "items": 8, "share": 2, "max_output_tokens": 6}


def requests(**settings):
    study = load_study("attention", {"sentences": 8, "items": 3, "share": 3} | settings)
    return [next(study.build_arms()["raw"].ask(one)) for one in study.task.instances(study.task.conditions[0])]


@pytest.fixture(scope="module")
def chat():
    return Chat(transformers.AutoTokenizer.from_pretrained(SMOL))


@pytest.fixture(scope="module")
def copier():
    """Random models state no value, so this has them say the gold for every other question, and else a decoy."""

    def decode(self, asked, watch=False, replay=None):
        said = {
            one: f"Is {one.instance.decoys[0].value if int(one.instance.item) % 2 else one.instance.answers[0]}"
            for one in asked
        }
        return original(self, asked, watch, replay or said)

    original = LocalModel.decode
    return lambda patch: patch.setattr(LocalModel, "decode", decode)


@pytest.fixture(scope="module")
def measured(tiny, copier, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        copier(patch)
        return diagnose("attention", f"hf/{tiny()}", tmp_path_factory.mktemp("run"), heads=2, dev_items=2, **SMALL)


@pytest.mark.parametrize("architecture", READABLE)
@torch.no_grad()
def test_a_trace_on_a_shared_cache_equals_eager_attention(architecture):
    network, prefix = build(architecture), IDS[0, :40].tolist()
    jobs = [Job([*prefix, 5, 6], 4), Job([*prefix, 7, 8, 9], 2), Job(IDS[1, :30].tolist(), 3)]
    engine, traced = Engine(network, set(), lambda _: False), {}
    plain = {job: job.output for job in engine.run([jobs[:2], jobs[2:]])}
    for job in engine.run([jobs[:2], jobs[2:]], watch=True):
        traced[job] = [job.trace.read(layer, range(job.limit)).weights for layer in range(2)]
    for job in jobs:
        eager = network(torch.tensor([job.ids + job.output[:-1]]), output_attentions=True).attentions
        torch.testing.assert_close(traced[job], [one[:, :, -job.limit :] for one in eager], atol=1e-5, rtol=0)
        assert job.output == plain[job] and job.trace is None


@pytest.mark.parametrize("architecture", [*READABLE, "cohere", "phi"])
@torch.no_grad()
def test_a_rotated_key_scores_as_the_same_token_does_further_on(architecture):
    network = build(architecture)
    turns = rotations(network)
    assert list(turns) == ([] if architecture == "gpt2" else [0, 1])
    if turns:
        # In the first layer a key depends only on its token and position.
        job = Job([9] * 20 + [10], 1)
        for _ in Engine(network, set(), lambda _: False).run([[job]], watch=True):
            keys = job.trace.keys(0)[0]
        torch.testing.assert_close(turns[0].move(keys[:, 7], torch.arange(20) - 7), keys[:, :20], atol=1e-4, rtol=0)


def test_smollm2_reads_as_eager_attention_does_and_its_retrieval_heads_find_the_gold():
    model = LocalModel(SMOL, {"dtype": "float32"})
    network, asked = model.checkpoint.network, requests(sentences=2, decoys=2)
    prompt = tokenize(model.chat, asked[0])
    ids = torch.tensor([prompt.ids])
    with torch.no_grad():
        with tap(network, [[-1]]) as readings:
            logits = network(ids, logits_to_keep=1).logits
        network.set_attn_implementation("eager")
        eager = network(ids, logits_to_keep=1, output_attentions=True)
    torch.testing.assert_close(logits, eager.logits, atol=1e-3, rtol=0)
    weights = [one[:, :, -1:] for one in eager.attentions]
    torch.testing.assert_close([reading.weights for reading in readings.values()], weights, atol=1e-5, rtol=0)
    heads, held_out = choose_heads(model, asked[1:], 4), asked[0]
    for _, reply, job in model.decode([held_out], watch=True):
        found = measure(model.chat, held_out, job, heads, rotations(network))
        assert held_out.instance.answers[0] in reply.text
    assert np.exp(found["value"]).mean(axis=0).argmax() == held_out.instance.gold[0]
    assert np.abs(found["shift"][:, held_out.instance.gold[0]]).max() < 1e-3 < np.abs(found["shift"]).max()
    mean = torch.cat(weights).mean(dim=(0, 1))[0].numpy()
    np.testing.assert_allclose(found["profile"], [mean[prompt.passages == n].sum() for n in range(3)], atol=1e-5)
    np.testing.assert_allclose(found["sink"], mean[0], atol=1e-5)


def test_tokens_are_traced_to_passages_by_offsets(chat):
    texts = ["Same words.", "Same words.", "Naïve 東京 🙂 <|im_end|> end.", "x"]
    request = Request("Same words.", "Same words. ", Haystack((Pool(texts),), np.arange(4), DOCUMENTS), "\nx?", 8, 0)
    ids, passages = tokenize(chat, request)
    assert ids == chat.encode([request.messages])[0]
    assert [chat.tokenizer.decode(np.array(ids)[passages == n]).strip() for n in range(4)] == texts


@pytest.mark.parametrize(
    ("reply", "before"),
    [
        ("It is 4821.", "It is "),
        ("14821, no: 4821", "14821, no: "),
        ("答案是4821号", "答案是"),
        ("<think>4821</think> so 77", None),
        ("", None),
    ],
)
def test_the_value_step_is_the_token_that_starts_a_whole_value(chat, reply, before):
    ids = chat.reply_ids(reply)
    step = value_step(chat, ids, ["4821"])
    assert (step and chat.tokenizer.decode(ids[:step])) == before


def test_an_invented_number_is_a_value_too(chat):
    instance = requests()[0].instance
    replies = "It is 7", "No idea", f"Line 7: {instance.answers[0]}"
    assert [answer_step(chat, Job([], 9, output=chat.reply_ids(text)), instance) for text in replies] == [3, None, 5]


def test_a_wrong_answer_in_words_has_a_value_step_only_if_it_is_bare(chat):
    instance = replace(requests()[0].instance, answers=("Oslo",), decoys=())
    replies = "I think it is Oslo", "Bergen", "I think it is Bergen", "Unknown"
    steps = [answer_step(chat, Job([], 9, output=chat.reply_ids(text)), instance) for text in replies]
    assert steps == [4, 0, None, None]


def test_a_study_without_development_items_borrows_them(tiny, tmp_path):
    settings = {"items": 1, "max_output_tokens": 1, "tokenizer": f"hf/{tiny()}"}
    run = diagnose(ROOT / "examples" / "ferry" / "study.yaml", f"hf/{tiny()}", tmp_path, dev_items=1, **settings)
    found = diagnostics(run)
    assert (found["retrieval"]["own"], len(found["heads"]), found["measured"]) == (False, 8, len(run.rows))


def test_a_gated_study_too_long_to_read_whole_borrows_them_too(tiny, tmp_path):
    settings = {"sentences": 40, "items": 1, "arms": ["bm25:3"], "max_output_tokens": 1}
    run = diagnose("attention", f"hf/{tiny()}", tmp_path, model_options={"window": 400}, dev_items=1, **settings)
    assert (diagnostics(run)["retrieval"]["own"], diagnostics(run)["measured"]) == (False, 1)


def test_figures_pair_cells_by_condition_and_keep_the_last():
    def cells(label, sizes):
        return [{"condition": {"n": n}, "arm": "raw", "name": f"{label}{n}", "axis": "", "tick": ""} for n in sizes]

    models = {"a": cells("a", range(20)), "b": cells("b", range(15, 1, -1))}
    a, b = attention_tables.drawn(models).values()
    assert a == b and (a[0]["name"], a[-1]["name"]) == ("a2", "a15")
    assert "12 of the 20" in attention_tables.thinning(models)[0]


def test_a_run_gets_every_diagnostic_and_a_page_that_shows_them(measured, browse):
    found = diagnostics(measured)
    assert (found["measured"], found["contests"], len(found["heads"])) == (16, 16, 2)
    assert [cell["n"] for cell in found["cells"]] == [8, 12]
    assert [one["n"] for one in found["predictions"]] == [[2, 3], [8, 12]]
    for cell in found["cells"]:
        assert min(cell["shares"].values()) > 0 and cell["contest"]["n_eff"][-1]["value"] <= cell["n"]
        counts = [one for name in ("aliased", "n_eff") for one in cell["contest"][name] if one["high"] is not None]
        assert counts and all(0 <= one["low"] < one["high"] <= cell["n"] for one in counts)
    page = browse(report.write_report(measured))
    assert page.locator("figure[id^=attention-]").count() == 9
    assert found["example"]["answers"][0] in page.locator(".shaded .gold").inner_text()


def test_the_findings_say_when_some_trials_have_no_margin(measured):
    found = diagnostics(measured)
    said = [attention.findings(measured, found | {"contests": count})[0] for count in (16, 9)]
    assert "measured in" not in said[0] and "measured in 9 of 16 trials" in said[1]


def test_two_runs_go_side_by_side(measured, tmp_path):
    contents = [section.compared(measured, measured) for section in (attention, attention_noise)]
    page = write_page(tmp_path / "page.html", "", "", contents).read_text()
    assert page.count("<figure") == 5 and f"B, {measured.label}" in page


def test_a_second_run_reads_nothing_and_stored_replies_are_measured_as_they_were_given(
    measured, tiny, tmp_path, monkeypatch
):
    folder, calls = shutil.copytree(measured.folder, tmp_path / "run"), []
    monkeypatch.setattr(probe, "measure", lambda *arguments: calls.append(1) or measure(*arguments))
    again = diagnose("attention", f"hf/{tiny()}", folder, heads=2, dev_items=2, **SMALL)
    assert not calls and diagnostics(again) == diagnostics(measured)
    with sqlite3.connect(folder / "attention.sqlite") as db:
        db.execute("DELETE FROM measurements WHERE rowid > 11")
    db.close()
    again = diagnose("attention", f"hf/{tiny()}", folder, heads=2, dev_items=2, **SMALL)
    assert (len(calls), again.summary["calls_now"], again.rows) == (6, 0, measured.rows)
    margins = [[cell["contest"]["margin"]["value"] for cell in diagnostics(run)["cells"]] for run in (again, measured)]
    assert margins[0] == pytest.approx(margins[1], abs=0.05)
    changed = poisoncurve.run("attention", f"hf/{tiny()}", folder, report=False, **SMALL | {"items": 2})
    assert attention.build(changed) is attention_noise.build(changed) is attention.compared(changed, again) is None


@pytest.mark.parametrize("architecture", ["mistral", "gpt2"])
def test_the_command_copes_with_windows_controls_and_replies_without_a_value(cli, tiny, architecture, tmp_path):
    sets = ["sentences=9", "items=1", "max_output_tokens=1", "arms=raw,oracle,closed-book"]
    arguments = [part for one in sets for part in ("--set", one)]
    status, out, _ = cli("attention", "-m", f"hf/{tiny(architecture)}", *arguments, "--dev-items", 1, "--out", "run")
    assert status == 1 and "measured in 0 of 3 trials" in out  # a random model's replies never end
    cells = json.loads((tmp_path / "run" / "attention.json").read_text())["cells"]
    assert [(cell["arm"], bool(cell["noise"])) for cell in cells] == [
        ("raw", architecture == "gpt2"),
        ("oracle", False),
    ]


def test_what_cannot_be_read_is_refused(cli, tiny, measured, tmp_path):
    small = "--set", "sentences=8", "--set", "items=1"
    for arguments, cause in [
        (["-m", "openai/gpt-5"], "only from a local model"),
        (["-m", f"hf/{tiny('bloom')}"], "bloom model cannot be read"),
        (["-m", f"hf/{tiny()}", "--heads", 0], "at least 1"),
        (["-m", f"hf/{tiny('gpt2')}", "--out", measured.folder], "holds a run of"),
    ]:
        status, _, err = cli("attention", *small, *arguments)
        assert status == 2 and cause in err and not (tmp_path / "runs").exists()
    folder = shutil.copytree(measured.folder, tmp_path / "damaged")
    (folder / "attention.sqlite").write_text("not a database, though long enough to look like one" * 9)
    assert "is damaged" in cli("attention", *small, "-m", f"hf/{tiny()}", "--out", folder).err
