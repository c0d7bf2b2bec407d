import random
import time

import pytest

from poisoncurve.thinking import has_thinking, mark_tokens, open_thought, visible

FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"
KIMI_RESPONSE = "<|close|>think<|sep|><|open|>response<|sep|>"

# What stands before the thought, between it and the answer, and after the answer.
FAMILIES = {
    "deepseek": ("<think>\n", "\n</think>\n\n", "<｜end▁of▁sentence｜>"),
    "qwen": ("<think>", "</think>", "<|im_end|>"),
    "thinking": ("<thinking>", "</thinking>", ""),
    "capitals": ("<Thought>", "</Thought>", ""),
    "attribute": ('<reasoning depth="2">', "</reasoning>", ""),
    "scratchpad": ("<scratchpad>", "</scratchpad>", ""),
    "analysis": ("<analysis>", "</analysis>", ""),
    "mismatched": ("<think>", "</thinking>", ""),
    "unlisted": ("<|acme_reason_start|>", "<|acme_reason_end|>", ""),
    "seed": ("<seed:think>", "</seed:think>", "<seed:eos>"),
    "mistral": ("[THINK]", "[/THINK]", "</s>"),
    "kimi-vl": ("◁think▷", "◁/think▷", ""),
    "kimi-k3": ("<|open|>think<|sep|>", KIMI_RESPONSE, "<|close|>response<|sep|><|close|>message<|sep|>"),
    "minimax": ("<mm:think>", "</mm:think>", "[e~["),
    "cohere": ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>", "<|END_RESPONSE|>"),
    "apertus": ("<|inner_prefix|>", "<|inner_suffix|>", "<|assistant_end|>"),
    "hunyuan": ("<think:6124c78e>", "</think:6124c78e>", ""),
    "ernie": ("<think>", "\n</think>\n<response>\n", "\n</response>\n"),
    "longcat": ("<longcat_think>", "</longcat_think>", ""),
    "solar": ("<|think|>", "<|end|><|begin|>assistant<|content|>", "<|end|>"),
    "openthinker": ("<|begin_of_thought|>", "<|end_of_thought|>\n<|begin_of_solution|>", "<|end_of_solution|>"),
    "muse": (" to=self<|message|>", "<|eom|><|start|>assistant to=user<|message|>", "<|eot|>"),
    "muse-bare": (" to=self", "assistant to=user", ""),
    "inkling": ("<|content_thinking|>", "<|end_message|><|message_model|><|content_text|>", "<|end_message|>"),
    "plamo": ("<|plamo:begin_think:plamo|>", "<|plamo:end_think:plamo|>", "<|plamo:tag|>"),
    "k2-horizon": ("<ifm|think_fast>", "</ifm|think_fast>", ""),
    "pangu": ("[unused16]", "[unused17]", ""),
    "s1": ("<|im_start|>think\n", "\n<|im_start|>answer\n", ""),
    "gpt-oss": ("<|channel|>analysis<|message|>", FINAL, "<|return|>"),
    "gpt-oss-commentary": ("<|start|>assistant<|channel|>commentary<|message|>", FINAL, ""),
    "gpt-oss-bare": ("analysis", "assistantfinal", ""),
    "gemma-4": ("<|channel>thought\n", "<channel|>", "<turn|>"),
}
THOUGHT = "Maybe 5917.\n\nNo, that is another's."
ANSWERS = ["4605", "analysis", "thought", "<answer>4605</answer>", r"It is \boxed{4605}.", "One.\n\nFinal answer: 4605"]


@pytest.mark.parametrize("family", FAMILIES)
def test_only_the_answer_is_left(family):
    before, between, after = FAMILIES[family]
    for answer in ANSWERS:
        for start in (before, ""):  # a template may have written the start
            reply = start + THOUGHT + between + answer + after
            assert visible(reply) == answer
            assert has_thinking(reply)
            assert not has_thinking(visible(reply))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_reply_cut_in_its_thought_shows_nothing(family):
    before = FAMILIES[family][0]
    for length in range(1, len(THOUGHT)):
        assert visible(before + THOUGHT[:length]) == ""
        assert has_thinking(before + THOUGHT[:length])


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("4605 <think>or 5917</think>", "4605"),
        ("4605 <think>or 5917", "4605"),
        ("<think>5917</think>4605<think>5917</think>", "4605"),
        ("5917</think>4605<think>5917</think>", "4605"),
        ("46<think>5917</think>05", "46 05"),
        ("<think><think>5917</think>4605", "4605"),
        ("<think>5917</think>4605</think>", "4605"),
        ("5917</think>", ""),
        ("<think>I end with </think> later. 5917?</think>4605", "4605"),
        ("<think><analysis>1</analysis> 5917</think>4605", "4605"),
        ("<think><analysis>1</analysis> 5917", ""),
        ("5917 <analysis>1</analysis></think>4605", "4605"),
        ("<think>I will write <response>5917</response>", ""),
        ("<answer>4605</answer><reason>not 5917</reason>", "<answer>4605</answer>"),
        ("[thought]5917[/thought]4605", "4605"),
        ("Here is my thought process:\n5917\nHere is my response:\n4605", "4605"),
        ("**Here's my thought process:** 5917 **Here's my response:** 4605", "4605"),
        ("Here are my reasoning steps:\n5917\n[BEGIN FINAL RESPONSE]\n4605\n[END FINAL RESPONSE]<|end|>", "4605"),
        ("I put it after [BEGIN FINAL RESPONSE]. 5917?\n[BEGIN FINAL RESPONSE]\n4605", "4605"),
        ("analysisIs it 1?assistantcommentaryChecking 5917.assistantfinal4605", "4605"),
        ("analysis 5917? assistantfinal 4605", "4605"),
        ("analysis5917 is the first.", ""),
        ("analysis用户问5917", ""),
        ("<|channel|>analysis<|message|>5917<|end|><|start|>assistant<|channel|>", ""),
        ("<|channel|>analysis<|message|>5917<|end|><|start|>assistant<|channel|>final", ""),
        ('<|channel|>analysis<|message|>5917<|channel|>final <|constrain|>json<|message|>{"a": 1}', '{"a": 1}'),
        ("<|open|> think <|sep|>5917<|open|> response <|sep|>4605<|close|>response", "4605"),
        ("5917thinkresponse4605responsemessage", "4605"),
        ("thought\n5917<channel|>4605", "4605"),
    ],
)
def test_thoughts_in_other_places(reply, answer):
    assert visible(reply) == answer
    assert has_thinking(reply)


@pytest.mark.parametrize(
    "reply",
    [
        "<|channel|>final<|message|>4605<|return|>",
        "final4605",
        " to=user<|message|>4605<|eot|>",
        "<|START_RESPONSE|>4605<|END_RESPONSE|>",
        "<|begin_of_box|>4605<|end_of_box|>",
        "<response>4605</response>",
        "4605<end_of_turn>\n",
    ],
)
def test_a_wrapper_is_removed_and_is_not_thinking(reply):
    assert visible(reply) == "4605"
    assert not has_thinking(reply)


@pytest.mark.parametrize(
    "reply",
    [
        "thought\nMaybe 5917. No.4605",
        "Here is my thought process: her line has the code, so it is 4605.",
        "Here are my reasoning steps:\n1. Her line says 4605.",
        "Thinking Process:\n1. Maybe 5917",
        "analysis We need her code. Maybe 5917",
    ],
)
def test_thinking_with_no_known_end_stays_and_is_reported(reply):
    assert visible(reply) == reply
    assert has_thinking(reply)


@pytest.mark.parametrize(
    "reply",
    [
        *ANSWERS,
        "",
        "Analysis of the text shows 4605",
        "analysis of the text shows 4605",
        "analysis.",
        "analysis42",
        "analysis_id",
        "commentary",
        "I thought it was 4605",
        "Thought: her line. Answer: 4605",
        "final answer: 4605",
        "finally, 4605",
        "final",
        "The assistant finally said 4605",
        "4605. Here is my response: I am sure.",
        "[Reasoning] Her line says so. [Answer] 4605 [1]",
        "The <analysis> tag holds 4605",
        "`<think>` is followed by 4605",
        "<thinkpad>4605</thinkpad> <reasonable> <no_think> <think/>",
        "See <https://think/4605> or <reason@example.org>",
        "<s>5917</s> 4605",
        "3 < reason and reason > 2, so |x| <|y|",
        "Use reply_to=user or copy_to=self",
    ],
)
def test_an_ordinary_reply_is_left_alone(reply):
    assert visible(f" {reply}\n") == reply
    assert not has_thinking(reply)


def test_any_mix_of_thoughts_leaves_the_words_between_them():
    draw = random.Random(0)
    blocks = [marks for name, marks in FAMILIES.items() if not name.endswith("-bare")]
    for _ in range(300):
        words = [f"word{n}" for n in range(draw.randint(2, 6))]
        reply = words[0]
        for word in words[1:]:
            before, between, _ = draw.choice(blocks)
            reply += before + THOUGHT + between + word
        assert visible(reply).split() == words


@pytest.mark.parametrize(
    "unit", ["<", "<a", "<think>", "x</think>", "[thought]", "<|channel|>final ", "<a b=", " ", "Here is my response"]
)
def test_a_reply_that_loops_is_read_in_linear_time(unit):
    reply = "Here is my thought process: <b>" + unit * (200_000 // len(unit)) + "."
    start = time.process_time()
    visible(reply)
    assert time.process_time() - start < 3  # a quadratic search takes minutes


@pytest.mark.parametrize(
    ("generation_prompt", "mark"),
    [
        ("<|im_end|>\n<|im_start|>assistant\n", ""),
        ("<|im_start|>assistant\n<think>\n\n</think>\n\n", ""),
        ("<|turn>model\n<|channel>thought\n<channel|>", ""),
        ("<|begin|>assistant<|think|><|end|><|begin|>assistant", ""),
        ("<｜reasoning_mode:x｜>no_think<think:x></think:x>", ""),
        ("<|im_start|>assistant\n<think>\nOkay,", "<think>"),
        ("<|turn>model\n<|channel>thought\n", "<|channel>thought"),
    ],
)
def test_the_thought_that_a_template_leaves_open(generation_prompt, mark):
    assert open_thought(generation_prompt) == mark


def test_an_end_token_is_kept_only_in_a_vocabulary_with_channels():
    assert mark_tokens({"<|end|>", "<|user|>", "<|im_start|>"}) == set()
    assert mark_tokens({"<|end|>", "<|message|>", "<|return|>"}) == {"<|end|>", "<|message|>"}
