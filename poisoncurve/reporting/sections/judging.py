"""How the replies were scored: by rule, or after a follow-up or a second try."""

from collections import Counter

from poisoncurve.evaluators.cells import cells_of
from poisoncurve.reporting import wording
from poisoncurve.reporting.content import Content, Section, Table
from poisoncurve.runner.folder import Run

_CAPTION = (
    "A reply with several candidates, a negation or a doubt gets a follow-up: the model is shown the question and its "
    "own reply, and is asked for its final answer. A reply that is cut off before its answer gets a second try."
)


def build(run: Run) -> Content | None:
    sentences = findings(run)
    if not sentences:
        return None
    rows = []
    for cell in cells_of(run.rows):
        judged_by = Counter(trial.get("judged_by", "rule") for trial in cell.trials if trial["correct"] is not None)
        retried = sum(bool(trial.get("retries")) for trial in cell.trials)
        counts = [judged_by["rule"], judged_by["follow-up"], judged_by["guess"], retried]
        rows.append([wording.cell_name(run.summary, cell.trials[0]), *(f"{count:,}" for count in counts)])
    header = ["where", "scored by rule", "by a follow-up", "by the rules' best reading", "had a second try"]
    return Content("Scoring", [Table(header, rows, _CAPTION)], sentences)


def findings(run: Run) -> list[str]:
    """How many trials needed more than their one reply, if any did."""
    followed_up = sum(trial.get("follow_up") is not None for trial in run.rows)
    retried = sum(bool(trial.get("retries")) for trial in run.rows)
    found = []
    if followed_up:
        found.append(f"{followed_up:,} of {len(run.rows):,} replies needed a follow-up to tell their final answer.")
    if retried:
        found.append(f"{retried:,} of {len(run.rows):,} trials had a reply cut off, and asked again with more room.")
    return found


SECTION = Section(84, build)
