"""What each template leaves in the prose. To teach a new one, add a line to TEMPLATES.

A template that is not here leaves a hole: alone on its line it is ignored, and a sentence that holds it is dropped.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from pipelines.segmenting.documents import HOLE
from pipelines.wikipedia import quantities
from pipelines.wikipedia.arguments import Arguments

# A pronunciation: it goes with its clause inside brackets, and is a hole anywhere else.
ASIDE = "\ue000"
# A line that ends a passage, as a list item does.
BLOCK = "\n*\n"
TABLE_END = "\n|}\n"

# Text, in which {1} or {name} is an argument, or a function of the arguments.
Rendering = str | Callable[[Arguments], str]


def _last(arguments: Arguments) -> str:
    return arguments.get("text") or arguments.positional[-1]


def _quotation(arguments: Arguments) -> str:
    return f"\n\n{arguments.first('text', 'quote', '1')}\n\n"


def _glossed(term: str = "", *glosses: str) -> str:
    return f"{term} ({', '.join(glosses)})" if glosses else term or HOLE


def _ship(prefix: str) -> Rendering:
    return lambda arguments: f"{prefix} {arguments['1']}"


_GROUPS: dict[str, Rendering] = {
    # Footnotes, maintenance notes and anchors.
    """r, rp, ref, refn, note, #tag, cref, cref2, cn, fact, snf, notetag, clarify, clarification needed, who, whom,
    by whom, who said, who says, according to whom, when, where, which, why, how, vague, dubious, or, qn, full,
    explain, definition, update after, dead link, cbignore, failed verification, verify source, verify credibility,
    better source, unreliable source?, unreliable source, page number, not verified in body, request quotation,
    quote without source, qualify evidence, weasel word, peacock term, editorializing, specify, inflation-fn,
    inflation/fn, anchor, anchors, shy, wbr, zwj, zwnj, lrm, rlm, flagicon, flag icon, nowrap begin, nowrap end,
    extinct, clear, -, clear left, clear right, toc limit, toc right, toc left, defaultsort, displaytitle, harv,
    ref label, good article, featured article, multiple image, wide image, listen""": "",
    "end, s-end, end box, !)": TABLE_END,
    "nbsp, nbs, spaces, space, sp, thinsp, hair space, hsp, nnbsp": " ",
    "ndash, endash, en dash, nsndns": "–",
    "mdash, emdash, em dash, mdashb": "—",
    "snd, snds, spnd, spaced ndash, spaced en dash, dash, sndash": " – ",
    "', `": "&#39;",
    "'s": "&#39;s",
    "' \", '\"": '&#39;"',
    "\" ', \"'": '"&#39;',
    '-"': '"',
    "=": "&#61;",
    "nbhyph, hyphen": "-",
    "pi": "π",
    "times": "×",
    "dot, middot, ·": " · ",
    "..., ellipsis": "...",
    "née, nee": lambda arguments: " ".join(["née", *arguments.positional]),
    "circa, c., ca": lambda arguments: f"c. {' – '.join(arguments.positional)}".strip(),
    "floruit, fl., fl": lambda arguments: f"fl. {'–'.join(arguments.positional)}".strip(),
    "reign, r.": "r. {1}–{2}",
    """nowrap, nobr, nobreak, avoid wrap, small, smaller, big, large, larger, em, strong, var, mvar, math, sc,
    smallcaps, small caps, sub, noitalic, nobold, unicode,
    abbr, abbrlink, tooltip, vanchor, visible anchor, ipa link, ipalink,
    keypress, key press, code, mono, kbd, samp, nq, nastaliq, flag, citation needed span, clarify span, not a typo,
    notatypo, proper name, crossreference, gloss, underline, u, date, chem2, railgauge, track gauge""": "{1}",
    "sup": "^{1}",
    "lang, langx, rtl-lang, wikt-lang, script, transl, transliteration, translit, tlit, w": _last,
    "ill, interlanguage link, interlanguage link multi, illm": lambda arguments: arguments.first("lt", "1"),
    "linktext, chem": lambda arguments: "".join(arguments.positional) or HOLE,
    "sic": lambda arguments: "".join(arguments.positional),
    "nihongo, nihongo3, nihongo krt": lambda arguments: _glossed(*arguments.positional),
    "nihongo2, nihongo foot": "{1}",
    "lit, lit., literally, literal translation": 'lit. "{1}"',
    "angbr, angle bracket, vr, gph, grapheme": "⟨{1}⟩",
    "ipablink": "[{1}]",
    "ipaslink": "/{1}/",
    "ipa": lambda arguments: arguments["1"] if len(arguments.positional) == 1 else ASIDE,
    "respell, audio, pronunciation, pronounced, ipac-en, ipaen": ASIDE,
    "quote, blockquote, cquote, quotation, bquote, block quote": _quotation,
    "convert, cvt": quantities.convert,
    "val": quantities.value,
    "frac, sfrac, fraction": quantities.fraction,
    "formatnum": lambda arguments: quantities.grouped(arguments["1"]),
    "e, x10^": "×10^{1}",
    "10^": "10^{1}",
    "as of, asof": quantities.as_of,
    "birth date, death date, start date, end date": quantities.date,
    "oldstyledate": "{1} {2}",
    "oldstyledateny": "{1}",
    "us$, usd": "US${1}",
    "cad": "CA${1}",
    "aud": "A${1}",
    "gbp": "£{1}",
    "eur, euro": "€{1}",
    "jpy": "¥{1}",
    "inr": "₹{1}",
    "currency": "{1} {2}",
    "solar mass": "{1} solar masses",
    "solar luminosity": "{1} solar luminosities",
    "solar radius": "{1} solar radii",
    "simplenuclide, nuclide": "{1}-{2}",
    "bibleref, bibleref2, bibleverse": "{1} {2}",
    "us patent": "U.S. patent {1}",
    "ietf rfc": "RFC {1}",
    "isbn": "ISBN {1}",
    "ship": "{1} {2}",
    "sclass": "{1}-class {2}",
    "music": lambda arguments: {"flat": "♭", "sharp": "♯", "natural": "♮"}[arguments["1"]],
    **{prefix.lower(): _ship(prefix) for prefix in ("USS", "HMS", "HMAS", "SS", "MV", "RMS", "SMS")},
}
TEMPLATES = {name.strip(): rendering for names, rendering in _GROUPS.items() for name in names.split(",")}

FAMILIES: dict[str, Rendering] = {
    r"infobox.*|.*(?:sidebar|taxobox|speciesbox)|short description|use .*|pp(?:-.*)?|.*-stub": "\n",
    r"(?:sfn|efn).*|.*(?:needed|missing|[ -]inline)|citation need.*": "",
    r"lang-.*": "{1}",
    r"script/.*": "{1}",
    r"ipac?-.*|audio-.*": ASIDE,
}
_NAME = re.compile(r"\s*+(?:(?i:template):)?([^|:]*+)[|:]?")


@lru_cache(maxsize=2**14)
def _rendering(name: str) -> Rendering:
    name = name.replace("_", " ").strip().lower()
    if name in TEMPLATES:
        return TEMPLATES[name]
    return next((rendering for family, rendering in FAMILIES.items() if re.fullmatch(family, name)), HOLE)


def render(template: str) -> str:
    """The wikitext for what stood between a pair of double braces."""
    name = _NAME.match(template)
    assert name
    rendering = _rendering(name[1][:100])
    if isinstance(rendering, str) and "{" not in rendering:
        return rendering
    arguments = Arguments(template[name.end() :])
    try:
        if callable(rendering):
            return rendering(arguments)
        return re.sub(r"\{(\w+)\}", lambda field: arguments.first(field[1]), rendering)
    except (LookupError, ValueError):
        return HOLE
