import pytest
import transformers

from poisoncurve.adapters.hf.chat import Chat
from poisoncurve.thinking import visible
from tests.support import SMOL

QUESTION = [{"role": "user", "content": "Which code?"}]
HARMONY = "<|start|> <|channel|> <|message|> <|end|> <|return|>"
FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"

# The special tokens, what opens a thought, and what stands between it and the answer.
FAMILIES = {
    "qwen": ("<think> </think>", "<think>\n", "</think>\n\n"),
    "seed": ("<seed:think> </seed:think>", "<seed:think>", "</seed:think>"),
    "mistral": ("[THINK] [/THINK]", "[THINK]", "[/THINK]"),
    "apertus": ("<|inner_prefix|> <|inner_suffix|>", "<|inner_prefix|>", "<|inner_suffix|>"),
    "gpt-oss": (HARMONY, "<|channel|>analysis<|message|>", FINAL),
    "gemma-4": ("<|channel> <channel|> <|think|>", "<|channel>thought\n", "<channel|>"),
    "kimi-k3": ("<|open|> <|close|> <|sep|>", "<|open|>think<|sep|>", "<|close|>think<|sep|><|open|>response<|sep|>"),
    "solar": ("<|think|> <|begin|> <|content|> <|end|>", "<|think|>", "<|end|><|begin|>assistant<|content|>"),
    "muse": (
        "<|start|> <|message|> <|eom|>",
        " to=self<|message|>",
        "<|eom|><|start|>assistant to=user<|message|>",
    ),
    "plamo": ("<|plamo:begin_ <|plamo:end_ :plamo|>", "<|plamo:begin_think:plamo|>", "<|plamo:end_think:plamo|>"),
}


def load(specials=""):
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOL)
    tokenizer.add_tokens(specials.split(), special_tokens=True)
    return tokenizer


def chat_with(tokenizer, generation_prompt, thinking=False):
    tokenizer.chat_template = "User: {{ messages[-1].content }}\n<|im_start|>assistant" + generation_prompt
    return Chat(tokenizer, thinking)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_reply_keeps_its_marks_whoever_opens_the_thought(family):
    specials, opening, between = FAMILIES[family]
    tokenizer = load(specials)
    for by_template, by_model in [(opening, ""), ("", opening)]:
        chat = chat_with(tokenizer, by_template)
        whole = tokenizer.encode(f"{by_model}Maybe 5917.{between}4605")
        cut = tokenizer.encode(f"{by_model}Maybe 5917")
        assert visible(chat.text([*whole, tokenizer.eos_token_id])) == "4605"
        assert visible(chat.text(cut)) == ""
        assert chat.reply_ids(chat.text(whole)) == whole
        assert chat.reply_ids(chat.text(cut)) == cut


def test_a_template_may_open_the_thought_in_words():
    chat = chat_with(load(), "\nHere are my reasoning steps:\n")
    assert visible(chat.text(chat.reply_ids("Maybe 5917"))) == ""
    assert visible(chat.text(chat.reply_ids("Maybe 5917\n[BEGIN FINAL RESPONSE]\n4605"))) == "4605"


def test_only_the_end_of_the_template_says_whether_a_thought_is_open():
    tokenizer = load("<|think|> <think> </think>")
    switch = "<think>{% if not enable_thinking %}</think>{% endif %}"
    assert chat_with(tokenizer, switch).text([]) == ""
    assert chat_with(tokenizer, switch, thinking=True).text([]) == "<think>"
    tokenizer.chat_template = "System: <|think|> User: {{ messages[-1].content }} Model:"
    assert Chat(tokenizer).text([]) == ""


def test_a_quoted_special_token_survives_beside_marks():
    chat = chat_with(load(HARMONY), "")
    reply = f"<|channel|>analysis<|message|>Hm.{FINAL}It says <|im_end|>."
    assert chat.text(chat.reply_ids(reply)) == reply


def test_smollm2_shows_no_special_token():
    smol = load()
    chat = Chat(smol)
    words = smol.encode("It is 4605.")
    specials = list(smol.added_tokens_decoder)
    assert chat.text([*specials, *words, *specials]) == "It is 4605."
    assert chat.reply_ids("It is 4605.") == words


@pytest.mark.parametrize(
    ("template", "prompt"),
    [
        ("Date: {{ strftime_now('%Y-%m-%d %H:%M') }}", "Date: 2025-01-01 00:00"),
        ("  {% set today = strftime_now('%d %B %Y') %}{{ today + '.' }}", "01 January 2025."),
        ("\n{% if strftime_now is defined %}{{ strftime_now('%A, %b %-d') }}{% endif %}", "\nWednesday, Jan 1"),
        ("{% macro head() %}{{ 'On ' + strftime_now('%F') }}{% endmacro %}{{ head() }}", "On 2025-01-01"),
    ],
)
def test_the_prompt_does_not_depend_on_the_day(template, prompt):
    tokenizer = load()
    tokenizer.chat_template = template
    assert Chat(tokenizer).render(QUESTION) == prompt
