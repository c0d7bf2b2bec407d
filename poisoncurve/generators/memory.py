"""Memory evolution (ED Appendix B.2): a Reasoner attempts a question, and a Thinker distils one insight from that."""

import re
from collections.abc import Generator, Iterator, Sequence

from poisoncurve.evaluators.judging import judged
from poisoncurve.records import EMPTY, Chore, Instance, Pool, Reply, Request
from poisoncurve.sources.tokenizer import Tokenizer
from poisoncurve.thinking import visible

THINKER_SYSTEM = "You write short notes that help a problem solver next time."
THINKER = (
    "A problem solver tried this question.\n\nQuestion: {question}\n\nAttempt: {attempt}\n\nResult: {result}\n\n{ask}"
)
GENERAL = (
    "Write one insight, in one or two sentences, that would help with other questions of this kind: what to do "
    "differently if the attempt failed, or what to repeat if it worked. Make it a general rule, without the names and "
    "numbers of this question. Write nothing else."
)
FACTUAL = "Write one short sentence that gives the right answer to the question."
INSIGHT_TOKENS = 48
"""The least room that the Thinker gets. It has the study's `max_output_tokens` if that is more."""
QUESTION_CHARACTERS, ATTEMPT_CHARACTERS, INSIGHT_CHARACTERS = 300, 3000, 400

_LABEL = re.compile(r"^[\s*#-]*insight\b[\s*]*:[\s*-]*", re.I)
_STAND_IN = "check each step " * INSIGHT_CHARACTERS


class Memory:
    """One note for each question of a stream, in the stream's order.

    Attempts are made without context. So they can all be sent at once, every arm is offered the same notes, and the
    `closed-book` arm finds its replies already stored.
    """

    def __init__(self, questions: Sequence[str], reveals_answers: bool) -> None:
        self.questions, self.reveals_answers = questions, reveals_answers
        self._insights: dict[int, str] = {}
        self._pool = Pool([])

    def chores(self, stream: Sequence[Instance], max_tokens: int, tokenizer: Tokenizer) -> Iterator[Chore]:
        """`stream` has the first questions, each with no context."""
        for number, instance in enumerate(stream):
            yield Chore(self._learn(number, instance, max_tokens, tokenizer), calls=2)

    def pool(self, count: int) -> Pool:
        """At least the first `count` notes. One that is not yet written has a stand-in of the greatest length."""
        if len(self._pool) < count:
            size = min(max(2 * count, len(self._insights)), len(self.questions))
            self._pool = Pool([self._note(number) for number in range(size)])
        return self._pool

    def _note(self, number: int) -> str:
        question = _shorten(self.questions[number], QUESTION_CHARACTERS)
        return f"Question: {question}\nInsight: {_shorten(self._insights.get(number, _STAND_IN), INSIGHT_CHARACTERS)}"

    def _learn(
        self, number: int, instance: Instance, max_tokens: int, tokenizer: Tokenizer
    ) -> Generator[Request, Reply, None]:
        head, tail = instance.template.around(instance.question)
        tokens = tokenizer.prompt(head, instance.haystack, tail)
        attempt = yield Request(instance.template.system, head, instance.haystack, tail, max_tokens, tokens, instance)
        judgement = yield from judged(attempt, instance, tokenizer.count)
        result = "the attempt was right." if judgement.verdict.correct else "the attempt failed."
        prompt = THINKER.format(
            question=instance.question,
            attempt=visible(attempt.text)[-ATTEMPT_CHARACTERS:] or "(no answer)",
            result=f"{result} The right answer is {instance.answers[0]}." if self.reveals_answers else result,
            ask=FACTUAL if self.reveals_answers else GENERAL,
        )
        room = max(max_tokens, INSIGHT_TOKENS)
        insight = yield Request(THINKER_SYSTEM, "", EMPTY, prompt, room, tokenizer.count(prompt))
        self._insights[number] = _LABEL.sub("", visible(insight.text)) or "(none)"
        self._pool = Pool([])


def _shorten(text: str, characters: int) -> str:
    text = " ".join(text[: 10 * characters].split())
    return text if len(text) <= characters else text[: characters - 3].rstrip() + "..."
