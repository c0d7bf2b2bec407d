"""For a reply in JSON with an answer and the id of the record that gives it."""

import re
from dataclasses import replace

from poisoncurve.evaluators.judges.value import judge_value
from poisoncurve.evaluators.outcomes import Verdict
from poisoncurve.evaluators.replies.declarations import json_object
from poisoncurve.records import Instance

_ID = re.compile(r"(?<![0-9a-z])[0-9a-f]{6}(?![0-9a-z])")
_CITATION = re.compile(rf" ?\[{_ID.pattern}\]")


def judge_record(text: str, instance: Instance) -> Verdict:
    """A reply cites the gold if it names that record and no other."""
    cited = _ID.findall(str((json_object(text) or {}).get("record_id", text)).lower())
    verdict = judge_value(_CITATION.sub("", text), instance)
    return replace(verdict, cited=set(cited) == {instance.facts["record"]})


JUDGE = judge_record
