"""Catches a server that cuts a prompt short where its token counts cannot show it, by what the model can find."""

from typing import Literal

from poisoncurve.adapters.hosted.faults import Fault
from poisoncurve.adapters.hosted.meter import Lessons
from poisoncurve.adapters.hosted.quizzes import (
    END,
    MIDDLE,
    START,
    WITH_THE_QUESTION_FIRST,
    Ask,
    EvidenceQuiz,
    MarkerQuiz,
    Quiz,
    can_move_evidence,
    evidence_place,
    places_to_try,
)
from poisoncurve.records import Request

SAME_LENGTH = 1.02
"""The prompts of one length differ by less than this factor."""
_SHORT_PLACES = (MIDDLE, START, END)
_SECOND_TRIES = 2
_CONFIRMATIONS = 4
"""A model that finds things by the toss of a coin passes so many about 4 times in 1,000."""

Finding = Literal["whole", "cut", "weak model", "no quiz"]


class ReadingCheck:
    """What the model can do is kept in the folder. What the server passes on holds for one run only."""

    def __init__(self, lessons: Lessons, ask: Ask) -> None:
        self.lessons = lessons
        self.ask = ask
        self._shown_whole = 0.0
        self._examined = 0.0
        self._errs_by_itself = False
        """Whether the model has missed evidence that was not cut, so that its misses are no sign of a cut."""
        self._markers_failed = False

    def prove_whole(self, request: Request) -> Finding:
        """For a server with no counts: a length is whole once things are found all over it."""
        if request.tokens <= self._shown_whole:
            return "whole"
        quiz = self._quiz(request)
        if quiz is None:
            return "no quiz"
        places = places_to_try(request)
        found = quiz.found(places)
        second_tries = range(1, 1 + _SECOND_TRIES)
        for place in places:
            if place not in found and not any(quiz.found([place], variation) for variation in second_tries):
                return "cut" if self._passes_when_short(quiz) else "weak model"
        self._shown_whole = request.tokens * SAME_LENGTH
        return "whole"

    def explains_miss(self, request: Request) -> bool:
        """Whether a cut is why the reply to `request` lacks the answer. Each length is examined once."""
        if request.tokens <= self._examined:
            return False
        quiz = self._quiz(request)
        if quiz is None:
            return False
        if self.shows_cut(request):
            return True
        self._examined = request.tokens * SAME_LENGTH
        self._errs_by_itself = True
        return False

    def shows_cut(self, request: Request) -> bool:
        """Whether the model is blind to one place in a prompt of this length, each time, and never to another.

        A model that fails at length is what a study measures, so nothing less is taken for a cut.
        """
        quiz = self._quiz(request)
        if quiz is None or (isinstance(quiz, EvidenceQuiz) and self._errs_by_itself):
            return False
        try:
            if not self._passes_when_short(quiz):
                self._errs_by_itself = True
                return False
            # The evidence's own place comes last, as it may lie at the very edge of a cut.
            places = dict.fromkeys([*places_to_try(request), evidence_place(request)])
            return self._has_blind_place(quiz, list(places))
        except Fault:  # the reply has its count or its proof, and a quiz that fails takes nothing from that
            return False

    def _has_blind_place(self, quiz: Quiz, places: list[float]) -> bool:
        found = quiz.found(places) or quiz.found([WITH_THE_QUESTION_FIRST])
        missed = [place for place in places if place not in found]
        if not (found and missed):
            return False
        blind = missed[0]
        seen = next((place for place in places if place in found), WITH_THE_QUESTION_FIRST)
        for variation in range(1, 1 + _CONFIRMATIONS):
            if quiz.found([blind, seen], variation) != {seen}:
                self._errs_by_itself = True
                return False
        return True

    def _quiz(self, request: Request) -> Quiz | None:
        markers = MarkerQuiz(request, self.ask)
        if self.lessons.finds_markers is None and not self._markers_failed:
            try:
                self.lessons.finds_markers = markers.found(_SHORT_PLACES, short=True) == set(_SHORT_PLACES)
            except Fault:
                self._markers_failed = True
        if self.lessons.finds_markers:
            return markers
        return EvidenceQuiz(request, self.ask) if can_move_evidence(request) else None

    def _passes_when_short(self, quiz: Quiz) -> bool:
        """A marker quiz is used only on a model that has passed it."""
        return isinstance(quiz, MarkerQuiz) or all(quiz.found([place], short=True) for place in _SHORT_PLACES)
