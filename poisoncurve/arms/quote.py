"""`ARM+quote`: the model quotes its evidence, and a new short call answers from the quotes alone (CP Appendix B)."""

from poisoncurve.arms.base import Arm, ArmKind, Dialogue, Setup
from poisoncurve.arms.excerpts import excerpt
from poisoncurve.arms.stages import StageOptions, Stages, follows_an_arm, front_arm, lines_of, locate, unfinished
from poisoncurve.records import Instance
from poisoncurve.thinking import visible

QUOTE = (
    "\nDo not answer yet. Copy from the text above, word for word, each whole sentence or record that is needed to "
    "answer the question. Put each on a line of its own, and write nothing else."
)


def build(name: str, setup: Setup) -> Arm:
    front = front_arm(name, setup)

    def ask(instance: Instance) -> Dialogue:
        stages = Stages(setup, front, instance)
        reply = yield from stages.call("quote", QUOTE)
        if unfinished(reply):
            return stages.give_up(reply)
        pieces, quotes = locate(lines_of(visible(reply.text)), stages.shown.haystack)
        stages.shown, stages.recalled = excerpt(setup, instance, stages.shown, pieces)
        return stages.answer((yield from stages.call("answer")), quotes=quotes)

    return Arm(ask, 2, front.chores)


ARM = ArmKind(lambda name: follows_an_arm(name, "quote"), ("bm25:16+quote", "raw+quote"), build, StageOptions)
