from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from poisoncurve.adapters import open_model
from poisoncurve.adapters.hf.chat import Chat
from poisoncurve.arms.base import request_for
from poisoncurve.errors import InputError
from poisoncurve.evaluators.outcomes import find_judge
from poisoncurve.records import LINES, Haystack, Pool
from poisoncurve.study import load_study
from poisoncurve.thinking import visible
from poisoncurve.training.examples import by_haystack, encode, reply_for
from poisoncurve.training.objective import objective
from poisoncurve.training.options import TrainingOptions


def groups(**keys):
    task = load_study({"generator": "needle", "sentences": 6, "decoys": 3, "items": 3, "share": 3} | keys).task
    return by_haystack(task.instances(task.conditions[0], "train"))


@pytest.fixture(scope="module")
def model(tiny):
    return open_model(f"hf/{tiny()}", {"dtype": "float32"})


def terms(network, example, heads, **options):
    with objective(network, example, heads, TrainingOptions(**options)) as compute:
        return compute(network)


def test_only_questions_that_share_a_prefix_share_a_sequence():
    assert [len(group) for group in groups()] == [3]
    assert [len(group) for group in groups(prompt="{question} {context}")] == [1, 1, 1]


def test_each_question_is_its_real_prompt_and_then_its_reply(model):
    group = groups()[0]
    example = encode(model.chat, group, "It is {answer}.")
    for seat, instance in enumerate(group):
        own = (example.seats < 0) | (example.seats == seat)
        reply = model.chat.tokenizer.encode(f"It is {instance.answers[0]}.")
        assert example.ids[own].tolist() == model.chat.encode([request_for(instance, 0).messages])[0] + reply
        assert example.positions[own].tolist() == list(range(own.sum()))
        assert example.targets[own[example.rows]].tolist() == [*reply, model.chat.tokenizer.eos_token_id]
        assert model.chat.text(example.ids[example.queries[example.askers == seat] + 1]) == instance.answers[0]
        evidence = example.ids[example.passages == instance.gold[0]]
        assert model.chat.text(evidence).strip() == instance.haystack[instance.gold[0]].text


def test_a_base_model_learns_one_line_and_its_first_token_is_a_sink(tiny):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny(), chat_template=None)
    tokenizer.chat_template = None
    group = groups(system="", prompt="{context} {question}")[0][:1]
    example = encode(Chat(tokenizer), group, "{answer}")
    assert tokenizer.decode(example.targets) == f" {group[0].answers[0]}\n"
    assert example.passages[:2].tolist() == [-1, 0]


def test_a_thought_that_the_template_opens_is_closed_before_the_answer(tiny):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny())
    tokenizer.chat_template += "<think>\n"
    chat, group = Chat(tokenizer), groups()[0][:1]
    example = encode(chat, group, "{answer}")
    assert visible(chat.text(example.targets.tolist())) == group[0].answers[0]
    assert tokenizer.decode(example.ids[example.queries + 1]) == group[0].answers[0]


def test_the_default_reply_satisfies_the_judge_and_cites_the_record():
    task = load_study("confusability", {"records": 3}).task
    instance = task.block(0, task.conditions[0], "train")[0]
    verdict = find_judge(instance.judge)("".join(reply_for(instance, None)), instance)
    assert verdict.correct and verdict.cited
    with pytest.raises(InputError, match=r"\{record\}"):
        reply_for(groups()[0][0], "{answer} {record}")


def test_the_default_reply_is_the_evidence_if_that_is_one_sentence(model):
    instance = groups()[0][0]
    evidence, example = instance.haystack[instance.gold[0]].text, encode(model.chat, [instance])
    assert model.chat.text(example.targets.tolist()) == evidence
    assert model.chat.tokenizer.decode(example.ids[example.queries + 1]) == instance.answers[0]
    longer = Haystack((Pool([f"{evidence} It was new."]),), np.array([0]), LINES)
    assert reply_for(replace(instance, haystack=longer, gold=(0,)), None) == ("", instance.answers[0], "")


def test_a_question_with_several_answers_is_taught_them_all():
    instance = groups(keys_asked=2)[0][0]
    assert reply_for(instance, None) == ("", ", ".join(instance.answers), "") and len(instance.answers) == 2
    assert reply_for(replace(instance, judge="value", facts={}), None)[1] == instance.answers[0]


def test_decoys_are_more_confusable_than_filler(model):
    group = groups()[0]
    similarity = encode(model.chat, group).similarity[0]
    decoys = [decoy.position for decoy in group[0].decoys]
    filler = [n for n in range(7) if n not in (*decoys, *group[0].gold)]
    assert similarity[decoys].min() > 2 * similarity[filler].max()


@pytest.mark.parametrize("architecture", ["llama", "gemma2"])
def test_packed_questions_have_the_losses_that_they_have_alone(tiny, model, architecture):
    network = open_model(f"hf/{tiny(architecture)}", {"dtype": "float32"}).checkpoint.network
    group = groups()[0]
    together = terms(network, encode(model.chat, group, "{answer}"), {1: [0, 3]})  # equal lengths, so equal weights
    alone = [terms(network, encode(model.chat, [one], "{answer}"), {1: [0, 3]}) for one in group]
    assert set(together) == {"answer", "mass", "hinge", "alias", "loss"}
    for name, term in together.items():
        assert term.item() == pytest.approx(sum(one[name].item() for one in alone) / 3, rel=1e-4)


def test_terms_equal_those_from_the_library_s_own_attention_and_loss(tiny, model):
    instance = groups(evidence=2)[0][0]
    example = encode(model.chat, [instance])
    ours = terms(model.checkpoint.network, example, {1: [2]}, mass_weight=2, hinge_weight=3, alias_weight=5)
    eager = transformers.AutoModelForCausalLM.from_pretrained(tiny(), attn_implementation="eager")
    ids = torch.cat([example.ids, example.targets[-1:]])[None]
    labels = ids.masked_fill(torch.arange(ids.shape[1]) <= example.rows[0], -100)
    output = eager(ids, labels=labels, output_attentions=True)
    rows = output.attentions[1][0, 2, example.rows[:4], :-1]  # those that write the four digits
    mass = torch.stack([rows[:, example.passages == n].sum(1) for n in range(len(instance.haystack))])
    gold, rest = mass[list(instance.gold)].sum(0), [n for n in range(len(mass)) if n not in instance.gold]
    gaps = (mass[rest] / gold).log().T
    distance = torch.tensor([min(abs(n - g) for g in instance.gold) for n in rest])
    expected = {
        "answer": output.loss,
        "mass": -(gold / mass.sum(0)).log().mean(),
        "hinge": (gaps + 1 + example.similarity[0, rest] + 1 / distance).relu().sum(1).mean(),
        "alias": (1 + (gaps.exp() * (1 + distance)).sum(1)).log().mean(),
    }
    expected["loss"] = expected["answer"] + 2 * expected["mass"] + 3 * expected["hinge"] + 5 * expected["alias"]
    torch.testing.assert_close(ours, expected, rtol=1e-4, atol=1e-5)
    for name in expected:
        gradients = [
            torch.autograd.grad(found[name], network.model.layers[0].self_attn.k_proj.weight, retain_graph=True)
            for found, network in ((ours, model.checkpoint.network), (expected, eager))
        ]
        torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("case", ["no distractor", "no evidence", "evidence out of the window"])
def test_losses_and_gradients_stay_finite(tiny, model, case):
    network = open_model(f"hf/{tiny('mistral', sliding_window=48)}", {"dtype": "float32"}).checkpoint.network
    group = groups(sentences=0, decoys=0)[0] if case == "no distractor" else groups()[0]
    group = [replace(one, gold=None) for one in group] if case == "no evidence" else group
    found = terms(network, encode(model.chat, group), {0: [0], 1: [1]}, alias_floor=False)
    found["loss"].backward()
    assert all(term.isfinite() for term in found.values())
    assert all(weights.grad.isfinite().all() for weights in network.parameters())
