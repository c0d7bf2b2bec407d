"""Small runs for the commands that set runs against each other."""

import itertools

import poisoncurve
from benchmarks.service.state import look_up
from poisoncurve.evaluators.summary import summarise
from poisoncurve.records import UNANSWERED

HOSTILE = "=1+1 <img src=x onerror=alert(1)> | [a](b) `c` *d* &amp; $x$ \x1b[31m ]]> www.example.org"
STUDY = {"name": "small", "generator": "needle", "sentences": [10, 20, 40], "decoys": 4, "items": 100, "share": 1}
ANOTHER = {"stamps": [], "written": None}  # an edited run stands for a measurement of its own


def simulate(folder, name="a", report=False, options=None, **settings):
    return poisoncurve.run(
        STUDY, f"sim/{name}", folder, model_options=options, report=report, progress=False, **settings
    )


def scripted(folder, name, every=0, otherwise="1", options=None, **settings):
    """A model that is right, except at `every` so many calls. There it says or raises `otherwise`."""
    calls = itertools.count(1)

    def model(messages):
        if not every or next(calls) % every:
            return look_up(messages[-1]["content"])
        if isinstance(otherwise, Exception):
            raise otherwise
        return otherwise

    options = {"name": name} | (options or {})
    return poisoncurve.run(STUDY, model, folder, model_options=options, report=False, progress=False, **settings)


def edited(run, change=lambda row: row, **summary):
    """The run with other trials, less those that `change` turns into None."""
    rows = [row for row in map(change, run.rows) if row]
    return poisoncurve.Run(run.folder, rows, run.summary | ANOTHER | summary)


def made_up(like, outcome, lengths=(1000, 2000, 4000, 8000), items=60, share=1, arms=("raw",), name="made-up"):
    """A run, in the folder of the run `like`, whose trials end as `outcome(item, length, arm)` says."""
    rows = []
    for item, length, arm in itertools.product(range(items), lengths, arms):
        ending = outcome(item, length, arm)
        if not isinstance(ending, str):
            ending = "correct" if ending else "wrong"
        place = {"item": str(item), "cluster": str(item // share), "condition": {"tokens": length}, "arm": arm}
        score = {"outcome": ending, "correct": None if ending in UNANSWERED else ending == "correct"}
        rows.append(like.rows[0] | place | score | {"instance": f"{item} {length}"})
    own = {"items": items, "share": share, "trials": len(rows), "model": like.summary["model"] | {"name": name}}
    return poisoncurve.Run(like.folder, rows, like.summary | ANOTHER | own | summarise(rows))
