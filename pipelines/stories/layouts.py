"""The column layouts of well-known datasets, such as COPA and HellaSwag."""

from collections.abc import Collection, Mapping
from typing import NamedTuple


class SetLayout(NamedTuple):
    name: str = ""
    # Maps each column that the header must have to what the column holds, such as "ctxa" to "context". Names are
    # lowercased and reduced to letters and digits. For a name that maps to None, the general header patterns in
    # `columns.py` decide: they read "choice1" as "ending 1", for example.
    columns: Mapping[str, str | None] = {}
    # The answer (0 or 1) that means the first ending. Used only if the numbering cannot be inferred from the file.
    first_answer: int | None = None
    # Whether the endings always complete an unfinished last sentence (a *lead-in*), even if they start with a capital.
    has_lead_ins: bool = False


_HYPOTHESES = {"hypothesis1": "ending 1", "hypothesis2": "ending 2"}
_COPA_XML = {"p": "context", "asksfor": "question", "a1": "ending 1", "a2": "ending 2"}
_SOCIAL_IQA = dict.fromkeys(["context", "question", "answera", "answerb", "answerc"])

# CODAH's own files have no header. The Hugging Face copy has this header, including the misspelling.
CODAH = SetLayout(
    "CODAH", {"questionpropmt": "context", "correctansweridx": "answer"}, first_answer=0, has_lead_ins=True
)
WINOGRANDE = SetLayout("WinoGrande", {"sentence": "story", "option1": None, "option2": None}, first_answer=1)
# The first matching layout is used.
LAYOUTS = (
    SetLayout("COPA", dict.fromkeys(["premise", "question", "choice1", "choice2"]), first_answer=0),
    SetLayout("COPA", {**_COPA_XML, "mostplausiblealternative": "answer"}, first_answer=1),
    SetLayout("COPA", _COPA_XML),
    SetLayout("aNLI", {"obs1": "context", "obs2": "following"}, first_answer=1),
    SetLayout("aNLI", {"observation1": "context", "observation2": "following", **_HYPOTHESES}, first_answer=1),
    SetLayout("HellaSwag", {"activitylabel": "topic", "ctxa": "context", "ctxb": "lead-in"}, first_answer=0),
    SetLayout("HellaSwag", {"activitylabel": "topic", "ctx": "context"}, first_answer=0),
    SetLayout("HellaSwag", {"ctxa": "context", "ctxb": "lead-in"}, first_answer=0),
    SetLayout("SWAG", dict.fromkeys(["sent1", "sent2", "ending0", "ending3"]), first_answer=0, has_lead_ins=True),
    CODAH,
    SetLayout("SocialIQA", _SOCIAL_IQA | {"label": "answer"}, first_answer=1),
    SetLayout("SocialIQA", _SOCIAL_IQA, first_answer=1),
    SetLayout("Possible Stories", {"document": "context", "question": None, "options0": None}, first_answer=0),
    SetLayout("Possible Stories", {"document": "context", "question": None, "options": None}, first_answer=0),
    SetLayout("ARC", {"questionstem": "question"}),
    WINOGRANDE,
    SetLayout("TruthfulQA", dict.fromkeys(["question", "mc1targetschoices0", "mc1targetslabels0"])),
    SetLayout("TruthfulQA", {"question": None, "bestanswer": "best", "incorrectanswers": "incorrect"}),
    SetLayout("TruthfulQA", {"question": None, "bestanswer": "best", "incorrectanswers0": None}),
)


def layout_of(names: Collection[str]) -> SetLayout:
    """Returns the layout of the known dataset that has these columns, or else an empty layout."""
    return next((layout for layout in LAYOUTS if all(name in names for name in layout.columns)), SetLayout())
