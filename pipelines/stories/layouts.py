"""The layouts in which well-known sets of cases are published."""

from collections.abc import Collection, Mapping
from typing import NamedTuple


class Layout(NamedTuple):
    name: str = ""
    # A header must have all these columns, named in lower case with only letters and digits. Each has the role given,
    # or for None the one that its name always has.
    columns: Mapping[str, str | None] = {}
    # The number of the first ending, unless the answers prove another.
    first_answer: int | None = None
    # Whether a story that stops in mid-sentence ends in a lead-in, even before endings that start with a capital.
    has_lead_ins: bool = False


_HYPOTHESES = {"hypothesis1": "ending 1", "hypothesis2": "ending 2"}
_COPA_XML = {"p": "context", "asksfor": "question", "a1": "ending 1", "a2": "ending 2"}
_SOCIAL_IQA = dict.fromkeys(["context", "question", "answera", "answerb", "answerc"])

# Its own files have no header. The Hugging Face copy has this one, misspelled as it is.
CODAH = Layout("CODAH", {"questionpropmt": "context", "correctansweridx": "answer"}, first_answer=0, has_lead_ins=True)
# The first that fits is taken.
LAYOUTS = (
    Layout("COPA", dict.fromkeys(["premise", "question", "choice1", "choice2"]), first_answer=0),
    Layout("COPA", {**_COPA_XML, "mostplausiblealternative": "answer"}, first_answer=1),
    Layout("COPA", _COPA_XML),
    Layout("aNLI", {"obs1": "context", "obs2": "following"}, first_answer=1),
    Layout("aNLI", {"observation1": "context", "observation2": "following", **_HYPOTHESES}, first_answer=1),
    Layout("HellaSwag", {"activitylabel": "topic", "ctxa": "context", "ctxb": "lead-in"}, first_answer=0),
    Layout("HellaSwag", {"activitylabel": "topic", "ctx": "context"}, first_answer=0),
    Layout("HellaSwag", {"ctxa": "context", "ctxb": "lead-in"}, first_answer=0),
    Layout("SWAG", dict.fromkeys(["sent1", "sent2", "ending0", "ending3"]), first_answer=0, has_lead_ins=True),
    CODAH,
    Layout("SocialIQA", _SOCIAL_IQA | {"label": "answer"}, first_answer=1),
    Layout("SocialIQA", _SOCIAL_IQA, first_answer=1),
    Layout("Possible Stories", {"document": "context", "question": None, "options0": None}, first_answer=0),
    Layout("Possible Stories", {"document": "context", "question": None, "options": None}, first_answer=0),
    Layout("ARC", {"questionstem": "question"}),
)


def layout_of(names: Collection[str]) -> Layout:
    """For a header of no known set, a layout that says nothing."""
    return next((layout for layout in LAYOUTS if all(name in names for name in layout.columns)), Layout())
