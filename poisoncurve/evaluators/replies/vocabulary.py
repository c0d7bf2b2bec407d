"""The words by which a reply shows how it stands to a value.

NEUTRAL and WARY only decide whether the model is asked what it meant. So a word that is missing from the first, or is
needlessly in the second, costs one short call and changes no score.
"""

import re


def _listed(text: str) -> list[str]:
    """Entries are separated by white space. `_` is a space inside one, and `*` stands for any ending."""
    return [entry.replace("_", " ").replace("*", r"\w*") for entry in text.split()]


def _any_of(*lists: list[str], marks: str = "") -> re.Pattern[str]:
    """Finds an entry of the lists as whole words, or one of the `marks` anywhere."""
    entries = "|".join(entry for entries in lists for entry in entries)
    return re.compile("|".join([rf"\b(?:{entries})\b", *marks.split()]), re.I)


NEUTRAL = frozenset(
    _listed("""
    a an the this that these those it its he she they her hers his him their theirs them i me my we our you your
    s m re ve ll d is are was were be been being am has have had do does did will can would
    of in on at to for from by with as and so thus therefore hence then here there which who whom whose what when where
    how all both also just simply exactly precisely clearly explicitly directly indeed definitely certainly sure
    okay ok well yes alright right great question answer answers final result value values number numbers code codes
    text passage passages document documents context record records entry sentence line list information above below
    according based per given provided stated states state says said say listed lists mentioned mentions shown shows
    show gives give reads read found find written recorded appears appear assigned belongs associated corresponding
    requested asked looking looked checking checked after about name names word words following namely json
    """)
)
"""Words that say nothing for or against a value."""

_NEGATIONS = _listed("not no never neither nor none nothing nobody cannot nope *n't isnt dont cant")
_NEGATIONS += _listed("nicht kein* pas non(?!-) não nao не нет")
_DOUBTS = _listed(r"""
    or either maybe perhaps possible possibly probable probably presumably likely unlikely might could may(?!_\d) guess*
    doubt* unsure uncertain unclear ambiguous whether if unless suppos* assum* hypothetical* example candidates?
    options? unknown unable impossible absent missing closest nearest similar tempting allegedly claim* oder ou
    """)
_CONTRASTS = _listed("""
    but however though although yet whereas instead rather except unlike despite versus vs than others? another else
    someone somebody different unrelated irrelevant former* latter previous* earlier old initial* used_to
    """)
_REJECTIONS = _listed("""
    wrong* incorrect* false untrue invalid mistake* error erroneous typo decoys? distract* herring trap fake bogus
    misleading outdated obsolete stale expired revoked superseded replaced reject* exclud* eliminat* ignor* disregard*
    discard* forget avoid deny denies denied refut* rul*_out rul*_*_out hardly
    """)
_REVISIONS = _listed("""
    wait actually correction oops sorry apolog* scratch retract* withdraw* kidding second_thought reconsider* hmm*
    hold_on
    """)
_NEGATIONS_WITHOUT_SPACES = " 不 没 沒 并非 而非 ない ません 아니 아닙 ไม่ "
_CROSSES = " ≠ != ❌ ✗ ✘ 🚫 "
_STRUCK_OUT = " ~~ "

WARY = _any_of(
    *(_NEGATIONS, _DOUBTS, _CONTRASTS, _REJECTIONS, _REVISIONS),
    marks=_NEGATIONS_WITHOUT_SPACES + _CROSSES + _STRUCK_OUT + r"\? 或 还是",
)
"""A negation, a doubt, a contrast or a change of mind. The rules do not settle a reply that has one."""

CHANGES_ITS_MIND = _any_of(_REVISIONS)

REVISES = _any_of(
    _REVISIONS,
    _listed("alternatively instead however but although though mistake* wrong incorrect"),
    _listed("(?:that|this|it)(?:_is_not|'s_not|_isn't)"),
    marks=r"(?:^|[.!?\n(])\W{0,8}(?:or\b|no[,.!—])",
)
"""What may take back an answer that came before it."""

COURTESY = re.compile(
    r"\b(?:let me know|hope this|hope that|feel free|is there anything|anything else|would you like"
    r"|do you (?:want|need)|if you (?:need|have|want|would))\b[^.!?\n]*[.!?]?",
    re.I,
)

ABSTAINS = _any_of(
    _listed("""
    (?:do|does|did)(?:_not|n['’]t)_(?:know|say|mention|state|provide|contain|specify|include|give|have|see|appear)
    (?:cannot|can['’]t|can_not|could_not|couldn['’]t|unable_to)_(?:be_)?(?:find|found|determined?|tell|answer|say|locate)
    (?:not|*n['’]t|never)_(?:mentioned|stated|provided|given|specified|found|available|listed|enough_information)
    no_(?:information|mention|such|answer|final_answer|idea|entry|record) insufficient_information unknown unanswerable
    """)
)

GAVE_NO_ANSWER = _any_of(_listed("no_(?:final_)?answer none (?:not|*n['’]t)_(?:give|provide|state|choose)"))
"""How a model reports that its earlier reply had no answer."""

GOES_ON_LOOKING = _any_of(_listed("let_me let's verif* check* scan* double confirm* reread* draft"))
"""What shows that an answer in a reply that was cut off is only a draft."""

# The rest make the rules' best guess, for where the model cannot be asked or does not make itself clear.

NOT_A_NEGATION = _any_of(
    _listed("no_doubt not_only none_other_than no_other not_mistaken no_*_than not_(?:*_)?(?:sure|certain) if_not")
)
DENIES_WHAT_FOLLOWS = _any_of(
    _NEGATIONS,
    _REJECTIONS,
    _listed("instead_of than unlike except doubt confus*_(?:*_)?with anything_but as_opposed_to at_first"),
    marks=_NEGATIONS_WITHOUT_SPACES + _CROSSES,
)
DENIES_WHAT_CAME = _any_of(
    _REJECTIONS,
    _listed("(?:is|s|are|was|were|does|do|would|can)(?:_*ly)?_?(?:not|n't) can't never"),
    _listed("another someone_else somebody_else a_different unrelated"),
    marks=_CROSSES + _STRUCK_OUT,
)
REFERS_BACK = re.compile(
    r"\W*(?:(?:but|and|though|however)\W+)?(?:that|this|it|which|someone|another|an?|not|wrong|incorrect)\b", re.I
)
TAKES_BACK = re.compile(rf"\W*(?:(?:but|or)\W+)?(?:(?:no|nope)\W*$|(?:{'|'.join(_REVISIONS)}|rather|i mean)\b)", re.I)
OF_SOMETHING_ELSE = _any_of(_listed("closest nearest similar only other another else different"))
DOUBTS = _any_of(_DOUBTS, _listed("both equally (?:cannot|can't)_(?:tell|say|decide|choose)"))
CONCLUDES = _any_of(
    _listed("so therefore thus hence finally answer correct right actual* final current now go_with choose pick settle")
)
