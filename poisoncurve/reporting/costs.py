"""A plan, and a run's bill, in words."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from poisoncurve.reporting import wording
from poisoncurve.reporting.content import Table
from poisoncurve.reporting.wording import dollars
from poisoncurve.runner.ledger import amount
from poisoncurve.runner.plan import SUGGESTED_SHARE


def of_run(summary: Mapping[str, Any]) -> list[str]:
    """The lines under a run's table: which replies were reused, and what the command spent."""
    lines = []
    if summary.get("reused") and summary["reused"]["replies"]:
        lines.append(_reuse(summary["reused"]) + _spot_check(summary["spot_check"]))
    if summary.get("bill_now"):
        line = f"Spent now: {amount(summary['bill_now'])}."
        if summary["cost"] is not None:
            line += f" Cost to reproduce: {dollars(summary['cost'])}."
        lines.append(line)
    return lines


def _reuse(reused: Mapping[str, Any]) -> str:
    replies = "1 stored reply" if reused["replies"] == 1 else f"{reused['replies']:,} stored replies"
    if reused["first"] is None:
        return f"Reused {replies}, undated, from version 0.1."
    first = _minute(reused["first"])
    last = _minute(reused["last"])
    when = first if first == last else f"{first} to {last}"
    undated = f", and {reused['undated']:,} of them undated, from version 0.1" if reused["undated"] else ""
    return f"Reused {replies}, from {when} UTC{undated}."


def _minute(date: str) -> str:
    return f"{datetime.fromisoformat(date):%Y-%m-%d %H:%M}"


def _spot_check(check: Mapping[str, Any] | None) -> str:
    """Any other verdict is among the run's caveats."""
    findings = {"same": "got the same replies", "within noise": "differed only as the endpoint differs from itself"}
    if check is None or check["verdict"] not in findings:
        return ""
    return f" A spot check of {wording.count(check['prompts'], 'prompt')} {findings[check['verdict']]}."


def of_plan(plan: Mapping[str, Any]) -> Table:
    bound = "at most " if plan["calls_are_upper_bound"] else ""
    tokens = f"{bound}{plan['input_tokens']:,}"
    if "token_ratio" in plan:
        basis = "measured" if plan["token_ratio_measured"] else "assumed"
        tokens += f", at {plan['token_ratio']:.2f} of the model's to each of the study's ({basis})"
    rows = [
        ["trials", f"{plan['trials']:,}"],
        ["already stored", wording.count(plan["stored"], "call")],
        ["calls to send", f"{bound}{plan['calls']:,}"],
        *_further_calls(plan),
        ["input tokens", tokens],
        ["questions per haystack", f"{plan['questions_per_haystack']:.1f}"],
        ["95% interval", f"about {plan['interval_width']:.2f} wide on a cell's accuracy of 0.5, less towards 0 or 1"],
    ]
    if "price" in plan:
        rows += _cost_rows(plan)
    elif plan["cost"] == 0:
        rows.append(["cost", "none"])
    elif "token_ratio" in plan:
        rows.append(["cost", "unpriced: state dollars per million, -M price=IN,OUT"])
    else:
        rows.append(["cost", "unknown: the model states no price, and no stored reply has a cost"])
    for entry in plan["skipped"]:
        where = wording.place(entry["condition"], entry["condition"])
        rows.append(["skipped", f"{where}: needs {entry['tokens']:,} tokens, and the window is {plan['window']:,}"])
    return Table(["plan", f"{plan['study']} on {plan['model']}"], rows)


def _further_calls(plan: Mapping[str, Any]) -> list[list[str]]:
    rows = []
    if plan["spot_check_calls"]:
        rows.append(["spot check", f"{wording.count(plan['spot_check_calls'], 'call')}, and more if replies differ"])
    if plan["retries_at_most"]:
        rows.append(["retries", f"at most {plan['retries_at_most']:,}, for replies that are cut off"])
    if plan["follow_ups_at_most"]:
        rows.append(["follow-ups", f"at most {plan['follow_ups_at_most']:,}, for replies that no rule settles"])
    return rows


def _cost_rows(plan: Mapping[str, Any]) -> list[list[str]]:
    cost = plan["cost"]
    rows = [
        ["cost", f"about {dollars(cost)} ({plan['price']})"],
        ["at worst", f"{dollars(plan['cost_at_most'])}, if no cache hits and every possible call takes all its tokens"],
    ]
    if "cost_batch" not in plan:
        return rows
    if cost == plan["cost_live"]:
        batch = dollars(plan["cost_batch"])
        if plan["cost_batch_uncached"] > 1.01 * plan["cost_batch"]:
            batch += f" if the cache holds, to {dollars(plan['cost_batch_uncached'])} if it does not"
        rows.append(["with --batch", batch])
    else:
        rows.append(["without --batch", dollars(plan["cost_live"])])
    if plan["cost_shared"] is not None and cost:
        saves = plan["cost_shared"] < 0.99 * cost
        rows.append([f"with share={SUGGESTED_SHARE}", dollars(plan["cost_shared"]) if saves else "no saving here"])
    elif plan["cost_unshared"] > 1.01 * cost:
        rows.append(
            ["with share=1", f"{dollars(plan['cost_unshared'])}, {plan['cost_unshared'] / cost:.1f} times more"]
        )
    return rows
