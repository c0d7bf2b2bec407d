"""For HotpotQA. Its official `em` and `f1` stand beside the outcome, which does not depend on a reply's style."""

from dataclasses import replace

from poisoncurve.evaluators.judges.span import judge_short
from poisoncurve.evaluators.matching import mentioned
from poisoncurve.evaluators.outcomes import Verdict
from poisoncurve.records import Instance


def judge_exact(text: str, instance: Instance) -> Verdict:
    verdict = judge_short(text, instance)
    contains = verdict.correct or mentioned(verdict.answer, instance.answers)
    return replace(verdict, scores={"contains": float(bool(contains))})


JUDGE = judge_exact
