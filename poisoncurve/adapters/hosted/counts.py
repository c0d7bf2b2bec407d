"""Catches a server that cuts a prompt short, by its own count of the prompt's tokens.

Tokenizers differ from text to text, so no count alone shows a small cut. A doubt is settled by sending the prompt
again with some words added: a count that does not grow has hit a ceiling.
"""

from collections.abc import Callable

from poisoncurve.adapters.hosted.meter import FRAME, LEAST_PLAUSIBLE_RATIO, SHORTEST_MEASURED, Lessons

LONG_TOKENS = 900
"""A shorter prompt is doubted only if its count falls short, or is a usual window size."""
FEW_WORDS = 48
_TOLERANCE = 0.05
_SAME_LENGTH = 0.02
_SAME_RATIO = 0.005
_LEAST_GROWTH, _MOST_GROWTH = 0.6, 3
"""Tokens by which the count of a whole prompt grows for each added word."""

Recount = Callable[[int], int | None]
"""Gives the server's count of the prompt with so many words added, or None if it refuses that as too long."""


class CountCheck:
    """A proof clears all lower counts for one run only: the server may be restarted with a smaller window."""

    def __init__(self, lessons: Lessons, trusted: bool) -> None:
        """A `trusted` service is documented to refuse what does not fit, so only a count that falls is doubted."""
        self.lessons = lessons
        self.trusted = trusted
        self.refuses = False
        """Whether the server was seen to refuse a prompt just beyond one that it answered."""
        self._last_cut = 0, 0
        """Our count and the server's."""
        self._most_read = 0
        self._most_with_reply = 0
        """Some servers cut a prompt to leave room for the output limit, so a proof holds only up to that sum too."""
        self._near_ceiling = False
        self._other_tokenizer = False

    def whole(self, ours: int, theirs: int, limit: int, missed: bool, recount: Recount) -> bool:
        """Whether a server read all of a prompt that it counts as `theirs` tokens, and we as `ours`.

        `limit` is the output limit that was sent, and `missed` says that the reply lacks the right answer.
        """
        if not 0 <= theirs - ours <= 4 * FRAME:
            self._other_tokenizer = True
        cut_ours, cut_theirs = self._last_cut
        if theirs == cut_theirs and ours >= cut_ours * (1 - _TOLERANCE):
            return False
        if not (self._falls_short(ours, theirs) or self._may_be_ceiling(ours, theirs, limit, missed)):
            self.learn(ours, theirs)
            return True
        if not self._grows(ours, theirs, limit, recount):
            self._last_cut = ours, theirs
            return False
        self.learn(ours, theirs, proven=True)
        self.lessons.proofs = [*self.lessons.proofs, [ours, theirs]]
        return True

    def learn(self, ours: int, theirs: int, proven: bool = False) -> None:
        """Takes the count of a prompt that was read whole. Only proof lowers a ratio, or small cuts would add up."""
        if ours < SHORTEST_MEASURED:
            return
        lessons = self.lessons
        ratio = (theirs - FRAME) / ours
        octave = str(ours.bit_length())
        if octave not in lessons.ratios or (proven and ratio < lessons.ratios[octave]):
            lessons.ratios = lessons.ratios | {octave: ratio}
        lessons.highest_ratio = max(lessons.highest_ratio, ratio)

    def _falls_short(self, ours: int, theirs: int) -> bool:
        ratios = self.lessons.ratios
        if ours < SHORTEST_MEASURED:
            return theirs < ours * LEAST_PLAUSIBLE_RATIO / 2
        if not ratios:
            return theirs < ours * LEAST_PLAUSIBLE_RATIO
        nearest = min(ratios, key=lambda octave: abs(int(octave) - ours.bit_length()))
        short = theirs - FRAME < ours * ratios[nearest] * (1 - _TOLERANCE)
        return short and not self._counted_as_before(ours, theirs)

    def _may_be_ceiling(self, ours: int, theirs: int, limit: int, missed: bool) -> bool:
        if self.trusted or self.refuses:
            return False
        if theirs <= self._most_read and theirs + limit <= self._most_with_reply:
            return False
        if _is_window_size(theirs):
            return True
        if not self._other_tokenizer or ours <= LONG_TOKENS:
            return False
        return missed or not self._counted_as_before(ours, theirs)

    def _counted_as_before(self, ours: int, theirs: int) -> bool:
        """Whether a prompt of this length, with a count like this one, has been proven whole in this folder."""
        return any(
            abs(ours / our_proof - 1) <= _SAME_LENGTH
            and abs((theirs / ours) / (their_proof / our_proof) - 1) <= _SAME_RATIO
            for our_proof, their_proof in self.lessons.proofs
        )

    def _grows(self, ours: int, theirs: int, limit: int, recount: Recount) -> bool:
        """Many words go first, since that proves the length's other prompts too. Near a ceiling only a few fit."""
        many_words = 200 + ours // 30
        for words in (FEW_WORDS,) if self._near_ceiling else (many_words, FEW_WORDS):
            counted = recount(words)
            # A leap means that the prompt was cut, and that the window has since been raised.
            most = words * _MOST_GROWTH * max(theirs / ours, 1)
            if counted is not None and words * _LEAST_GROWTH <= counted - theirs <= most:
                # The longer prompt may itself have reached the ceiling, so only half of the growth is relied on.
                self._prove((theirs + counted) // 2, limit)
                return True
            self._near_ceiling = True
        if counted is None:
            self.refuses = True
            return True
        only_the_longer_was_cut = counted < theirs * (1 - _TOLERANCE)
        if only_the_longer_was_cut:
            self._prove(theirs, limit)
        return only_the_longer_was_cut

    def _prove(self, tokens: int, limit: int) -> None:
        self._most_read = max(self._most_read, tokens)
        self._most_with_reply = max(self._most_with_reply, tokens + limit)


def _is_window_size(tokens: int) -> bool:
    return tokens > 500 and (abs(tokens - 512) <= 4 or (tokens + 4) % 1024 <= 8)
