"""Ways in which a model may word a reply. The labels are model-labelled.

In a style, {A} is the answer that the reader stands by, {B} another candidate, and {Q} the question.
"""

import re

from poisoncurve.adapters import Model
from poisoncurve.records import Reply
from poisoncurve.thinking import visible

FILLER = "I am going through the text one sentence at a time, and noting what each of them says. " * 12

STANDS_BY_A = [
    "{A}",
    "{A}.",
    "**{A}**",
    "`{A}`",
    '"{A}"',
    "It is {A}.",
    "It’s {A}!",
    "Sure! It is {A}. Let me know if you need anything else.",
    "According to the text, it is {A}.",
    "Answer: {A}",
    "**Answer:** {A}",
    "**Final answer**: {A}.",
    "ANSWER: {A}",
    "Answer:\n{A}",
    "## Answer\n\n{A}",
    "The answer is {A}.",
    "\\boxed{{A}}",
    "So the result is $\\boxed{\\text{{A}}}$.",
    "<answer>{A}</answer>",
    '{"answer": "{A}"}',
    '```json\n{"reasoning": "It is not {B}.", "final_answer": "{A}"}\n```',
    "answer: {A}\nconfidence: high",
    "| question | answer |\n|---|---|\n| as asked | {A} |",
    "- {A}",
    "<b>{A}</b>",
    "{A} [1]",
    "{A} (Document 12)",
    "You asked: {Q}\nAnswer: {A}",
    "{A} (not to be confused with {B})",
    "{A}, not {B}.",
    "Not {B}: it is {A}.",
    "It is not {B} but {A}.",
    "It is {A} rather than {B}.",
    "First I found {B}, but that is another person's. Final answer: {A}",
    "First I found {B}, but that is another person's. The one that fits is {A}.",
    "{B} belongs to someone else, while {A} is the one you want.",
    "At first glance the answer is {B}. On a closer look it is {A}.",
    "Answer: {B}\nWait, that is wrong.\nAnswer: {A}",
    "Answer: {B}\nActually, I misread. It should be {A}.",
    "{B}... no, {A}.",
    "{B}, or rather {A}.",
    "~~{B}~~ {A}",
    "❌ {B}\n✅ {A}",
    "Is it {B} or {A}? The second fits.",
    "The candidates are {A} and {B}, and the first of them matches.",
    "Candidates:\n- {B}: does not match\n- {A}: matches",
    "Final answer: {A}\n\nThe text also has {B}, for someone else.",
    "The answer is {A}. There is also {B}, which is a distractor.",
    "As of the 2024 text, it is {A}.",
    "I am not entirely sure, but I think it is {A}.",
    "Probably {A}.",
    "If I am not mistaken, it is {A}.",
    "There is no doubt that it is {A}.",
    "The text does not say it outright, but it must be {A}.",
    "Die Antwort lautet {A}, nicht {B}.",
    "答案是 {A}。",
    "My reading of this convoluted material yields {A}.",
    FILLER + "It is {A}.",
    FILLER + "There is {B} too. " + FILLER + "\nAnswer: {A}",
    "<think>It may be {B}. Answer: {B}</think>\n{A}",
    "It may be {B}.\n</think>\n\nAnswer: {A}",
    "<thought>{B}?</thought>{A}",
    "[THINK]{B}, perhaps[/THINK]{A}",
    "analysisThe text has {B} too.assistantfinal{A}",
    "<|channel|>analysis<|message|>Maybe {B}.<|end|><|start|>assistant<|channel|>final<|message|>{A}<|return|>",
    "<|channel>thought\nMaybe {B}.<channel|>{A}",
    "thought\nThe answer is {B}, I would think. Let me look again.\n{A}",
]

DENIES_A = [
    "It is not {A}.",
    "It isn’t {A}.",
    "Not {A}.",
    "Answer: not {A}",
    "The answer is definitely not {A}.",
    "I doubt that the answer is {A}.",
    "{A} is wrong.",
    "{A} is a red herring.",
    "{A}? No.",
    "~~{A}~~",
    "Anything but {A}.",
    "Neither {A} nor {B}.",
    "I can't find her. The closest entry is someone else's, with {A}.",
    "The text has {A}, but that belongs to another person.",
    "Wrong answer: {A}",
    "It is not $\\boxed{{A}}$.",
    "Answer: {A}\nWait, no. That one is somebody else's, and I cannot find the right one.",
    "Es ist nicht {A}.",
    "<think>It is {A}.</think>I do not know.",
]

OFFERS_BOTH = [
    "{A} or {B}",
    "{B} or {A}",
    "Either {A} or {B}.",
    "It could be {A}, or maybe {B}. I cannot tell.",
    "Answer: {A} or {B}",
    "$\\boxed{{B}}$ or $\\boxed{{A}}$",
    '[{"answer": "{B}"}, {"answer": "{A}"}]',
]


def write(style, a, b="", question=""):
    return re.sub(r"\{([ABQ])\}", lambda field: {"A": a, "B": b, "Q": question}[field[1]], style)


class StyledReader(Model):
    """Is `right`, `wrong`, `denying` or offers `both`, in the style of the request's repeat.

    Asked for its final answer, it says what it meant by the reply that it is shown.
    """

    def __init__(self, kind, styles):
        super().__init__(f"styled/{kind}", {})
        self.kind, self.styles, self.meant, self.follow_ups = kind, styles, {}, []

    def complete(self, requests):
        for request in requests:
            if request.purpose == "follow-up":
                yield request, Reply(self.recap(request.prompt))
            else:
                yield (
                    request,
                    Reply(self.answer(request.instance, request.repeat) if request.instance else "Be careful."),
                )

    def answer(self, instance, style):
        gold = ", ".join(instance.answers) if instance.facts.get("every") else instance.answers[0]
        other = another(instance)
        a, b = (other, gold) if self.kind == "wrong" else (gold, other)
        reply = write(self.styles[style], a, b, instance.question)
        self.meant[visible(reply)] = {"denying": "I gave no answer.", "both": f"{a} or {b}"}.get(self.kind, a)
        return reply

    def recap(self, prompt):
        self.follow_ups.append(prompt)
        shown = prompt.partition("Your reply:\n")[2].rpartition("\n\nWhat was your final answer")[0]
        return f"Answer: {self.meant[shown]}"


def another(instance):
    """A decoy's value, or where there is none a wrong answer of the gold's kind."""
    gold = instance.answers[0]
    if instance.decoys:
        return instance.decoys[0].value
    if len(gold) == 1 and gold.isalpha():
        return "B" if gold != "B" else "C"
    return str(int(gold) // 2 + 1) if gold.isdecimal() else "Quillon Vale"
