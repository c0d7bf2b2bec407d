"""Right if the reply's answer is the gold (all of them, under the fact `every`), and no other candidate."""

from poisoncurve.evaluators.outcomes import Verdict, candidates_of
from poisoncurve.evaluators.replies.reading import read
from poisoncurve.records import Instance


def judge_value(text: str, instance: Instance) -> Verdict:
    return read(text, candidates_of(instance))


JUDGE = judge_value
