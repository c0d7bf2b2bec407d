"""Right if the reply's answer is the gold, and none of the other values in the instance's `options`."""

from poisoncurve.evaluators.outcomes import Verdict
from poisoncurve.evaluators.replies.reading import read
from poisoncurve.evaluators.replies.statement import Candidates
from poisoncurve.records import Instance


def judge_one_of(text: str, instance: Instance) -> Verdict:
    others = [value for value in instance.facts["options"] if value not in instance.answers]
    return read(text, Candidates(instance.question, instance.answers, rivals=others))


JUDGE = judge_one_of
