"""How dependable the endpoint was (CP Table 6), and what was really sent to it."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

from poisoncurve.adapters.hosted.meter import rung
from poisoncurve.adapters.hosted.model import SAMPLED, UNCHECKED
from poisoncurve.records import UNANSWERED
from poisoncurve.reporting import wording
from poisoncurve.reporting.content import Block, Content, Section, Table
from poisoncurve.runner.folder import Run

_NO_FAULT = ("answered", "unchecked", "adjusted")
_BIASING = 0.05


def build(run: Run) -> Content | None:
    summary, service = run.summary, run.summary.get("service")
    if not service:
        return None
    by_length: dict[int, Counter[str]] = {}
    for trial in run.rows:
        by_length.setdefault(rung(trial["tokens"] // max(trial["calls"], 1)), Counter())[trial["outcome"]] += 1
    trials = [_row(f"up to {wording.level(size)}", by_length[size], UNANSWERED) for size in sorted(by_length)]
    trials += [_row("all", sum(by_length.values(), Counter()), UNANSWERED)] * (len(trials) > 1)
    attempts = [
        _row(
            f"up to {wording.level(int(size))}",
            Counter(endings),
            [e for e in endings if e not in _NO_FAULT],
            "adjusted",
        )
        for size, endings in service["attempts"].items()
    ]
    header = ["valid", "error rate", "causes"]
    blocks: list[Block] = [
        Table(
            ["prompt tokens", "trials", *header], trials, "Accuracy is computed on the valid trials only.", ["causes"]
        ),
        Table(
            ["prompt tokens", "attempts", *header],
            attempts,
            "Every attempt of every run in this folder, with retries and checks for truncation.",
            ["causes"],
        ),
        Table(
            ["parameters sent", "calls"],
            [[json.dumps(form["parameters"]), f"{form['calls']:,}"] for form in summary["sent"]],
            f"The endpoint rejected: {', '.join(service['rejected'])}." if service["rejected"] else "",
            ["parameters sent"],
        ),
    ]
    notes, findings = _notes(summary, service, by_length)
    return Content("Endpoint reliability", [*blocks, *notes], findings)


def _row(name: str, endings: Counter[str], bad: Any, ignored: str = "") -> list[str]:
    faults = Counter({kind: endings[kind] for kind in bad if endings[kind]})
    total, failed = endings.total() - endings[ignored], faults.total()
    causes = ", ".join(f"{n:,} {kind}" for kind, n in faults.most_common()) or "none"
    return [name, f"{total:,}", f"{total - failed:,}", f"{failed / total:.1%}" if total else wording.MISSING, causes]


def _notes(
    summary: Mapping[str, Any], service: Mapping[str, Any], by_length: Mapping[int, Counter[str]]
) -> tuple[list[str], list[str]]:
    notes, findings = [], []
    if service["token_ratio"]:
        notes.append(f"The endpoint counts {service['token_ratio']:.2f} tokens for each of the study's tokenizer.")
    if (lowest := service["concurrency"][0]) < service["concurrency"][1]:
        notes.append(f"Throttling lowered the concurrency from {service['concurrency'][1]} to as few as {lowest}.")
    if "caveats" not in summary:  # version 0.1 stored none, so these two are drawn from its figures
        if any("temperature" not in form["parameters"] for form in summary["sent"]):
            notes.append(SAMPLED)
        if any(endings.get("unchecked") for endings in service["attempts"].values()):
            findings.append(UNCHECKED)
    rates = {size: sum(found[kind] for kind in UNANSWERED) / found.total() for size, found in by_length.items()}
    if _BIASING < rates[worst := max(rates, key=rates.__getitem__)] < 1:
        findings.append(
            f"{rates[worst]:.0%} of the trials of up to {wording.level(worst)} tokens have no valid reply. If those "
            "are the harder ones, the accuracy of the rest is too high."
        )
    return notes, findings


SECTION = Section(86, build)
