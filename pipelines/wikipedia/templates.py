"""Renders templates as prose. To add a template, add a line to `_GROUPS`.

An unknown template is rendered as `HOLE`, the marker for missing words. A line that holds only this marker is ignored,
and a sentence that contains the marker is dropped.
"""

import calendar
import re
from collections.abc import Callable
from functools import lru_cache

from pipelines.segmenting.markers import HOLE, PRONUNCIATION

# Matches one argument and the "|" after it. A "|" inside a link, as in `[[target|text]]`, does not end the argument.
_ARGUMENT = re.compile(r"(?>[^|\[]++|\[\[[^\[\]]*+\]\]|\[)*+\|")
_NAMED_ARGUMENT = re.compile(r"\s*+([\w -]{1,40})=")

_RANGE_SEPARATORS = {"-": "–", "–": "–", "to(-)": " to ", "and(-)": " and ", "+/-": " ± ", "x": " by ", ",": ", "} | {
    word: f" {word} " for word in ("to", "and", "or", "by", "±", "×")
}
# Unit codes that differ from how the unit is written.
_UNITS = {
    **{f"{unit}2": f"{unit}²" for unit in ("km", "m", "cm", "mm")},
    **{f"{unit}3": f"{unit}³" for unit in ("km", "m", "cm")},
    **{f"sq{unit}": f"sq {unit}" for unit in ("mi", "ft", "in", "yd", "km", "m")},
    **{f"cu{unit}": f"cu {unit}" for unit in ("mi", "ft", "in", "yd")},
    **{"C": "°C", "F": "°F", "C-change": "°C", "F-change": "°F", "c": "°C", "f": "°F", "mi2": "sq mi"},
    "acre": "acres",
    "LT": "long tons",
    "ST": "short tons",
    "MT": "tonnes",
    "oilbbl": "barrels",
    "smi": "mi",
    "USgal": "US gallons",
    "impgal": "imperial gallons",
    "kph": "km/h",
    "m3/s": "m³/s",
    "cuft/s": "cu ft/s",
    "PD/sqmi": "per sq mi",
    "PD/km2": "per km²",
    "PD/sqkm": "per km²",
    "/km2": "per km²",
    "/sqmi": "per sq mi",
}
# With these values of `disp`, the page shows only the converted value, or only a unit.
_DISP_WITHOUT_INPUT = ("out", "number", "unit")
_SCALES = {"e3": "thousand", "e6": "million", "e9": "billion", "e12": "trillion"}
# Limits that bound the work done on malformed templates.
_MAX_RANGE_SEPARATORS = 8
_MAX_NUMBER_CHARACTERS = 40
_MAX_NAME_CHARACTERS = 100
_NUMBER = re.compile(r"[-−+]?[\d.,]*\d[\d/+e–-]*")

# Replaces removed block content. It looks like a list item, so it ends the current passage.
BLOCK = "\n*\n"
TABLE_END = "\n|}\n"


class Arguments(dict[str, str]):
    """A template's arguments by name. Positional arguments are named "1", "2" and so on.

    Looking up a missing argument raises KeyError, and `render` then returns `HOLE` for the whole template.
    """

    def __init__(self, text: str) -> None:
        position = 0
        for argument in _ARGUMENT.findall(text + "|") if text else ():
            if named := _NAMED_ARGUMENT.match(argument):
                self[named[1].strip()] = argument[named.end() : -1].strip()
            else:
                position += 1
                self[str(position)] = argument[:-1].strip()

    @property
    def positional(self) -> list[str]:
        return [self[name] for name in sorted(filter(str.isdecimal, self), key=int) if self[name]]

    def first(self, *names: str) -> str:
        """Returns the first non-empty value among the named arguments. Raises KeyError if there is none."""
        return self[next((name for name in names if self.get(name)), "")]


# Either a string in which {1} or {name} stands for an argument, or a function of the arguments.
Rendering = str | Callable[[Arguments], str]


def _with_thousands_separators(number: str) -> str:
    return f"{int(number):,}" if re.fullmatch(r"[1-9][0-9]{3,17}", number) else number


def _convert(arguments: Arguments) -> str:
    """Returns the measurement as its author gave it, without the conversion."""
    value, unit, *rest = arguments.positional
    if not _is_number(value) or arguments.get("disp", "").startswith(_DISP_WITHOUT_INPUT):
        raise ValueError(value)
    text = _with_thousands_separators(value).replace("+", " ")
    for _ in range(_MAX_RANGE_SEPARATORS):
        if unit in _RANGE_SEPARATORS:
            text += _RANGE_SEPARATORS[unit] + _with_thousands_separators(rest.pop(0))
            unit = rest.pop(0)
    text += f" {_unit(unit, singular=text == '1' or arguments.get('adj') == 'on')}"
    if len(rest) > 1 and _is_number(rest[0]) and rest[1].isalpha():  # As in "6 ft 2 in".
        text += f" {rest[0]} {_unit(rest[1])}"
    return f"{text} {rest[-1].lstrip('-')}" if arguments.get("adj") == "mid" and rest else text


def _is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text[:_MAX_NUMBER_CHARACTERS]))


def _unit(code: str, singular: bool = False) -> str:
    scale = next((prefix for prefix in _SCALES if code.startswith(prefix)), "")
    name = _UNITS.get(code.removeprefix(scale), code.removeprefix(scale))
    if singular and name != code and "/" not in name:
        name = name.removesuffix("s")
    return f"{_SCALES[scale]} {name}" if scale else name


def _value_with_uncertainty(arguments: Arguments) -> str:
    number, *uncertainties = arguments.positional
    text = _with_thousands_separators(number)
    if len(uncertainties) == 1 and uncertainties[0][0] != "(":
        text += f" ± {uncertainties[0]}"
    else:
        text += "".join(uncertainties)
    if "e" in arguments:
        text += f"×10^{arguments['e']}"
    if unit := arguments.get("u") or arguments.get("ul"):
        text += f" {unit}"
    if per_unit := arguments.get("up") or arguments.get("upl"):
        text += f"/{per_unit}"
    return text


def _fraction(arguments: Arguments) -> str:
    parts = arguments.positional
    if len(parts) == 1:  # A single argument is the denominator.
        parts = ["1", *parts]
    *whole, numerator, denominator = parts
    return " ".join([*whole, f"{numerator}/{denominator}"])


def _date(arguments: Arguments) -> str:
    year, month, day = [*arguments.positional, "", ""][:3]
    month = calendar.month_name[int(month)] if month.isdecimal() else month
    if day and arguments.get("df", "").lower() == "us":
        return f"{month} {int(day)}, {year}"
    return " ".join(filter(None, [day.lstrip("0"), month, year]))


def _as_of(arguments: Arguments) -> str:
    if arguments.get("bare"):
        opening = ""
    elif arguments.get("since"):
        opening = "Since"
    else:
        opening = "As of"
    if arguments.get("lc"):
        opening = opening.lower()
    words = [opening, arguments.get("pre"), _date(arguments)]
    return arguments.get("alt") or " ".join(filter(None, words)) + arguments.get("post", "")


def _text_or_last_argument(arguments: Arguments) -> str:
    return arguments.get("text") or arguments.positional[-1]


def _quotation(arguments: Arguments) -> str:
    return f"\n\n{arguments.first('text', 'quote', '1')}\n\n"


def _term_with_glosses(term: str = "", *glosses: str) -> str:
    return f"{term} ({', '.join(glosses)})" if glosses else term or HOLE


def _ship(prefix: str) -> Rendering:
    return lambda arguments: f"{prefix} {arguments['1']}"


# Maps comma-separated template names to the rendering that those templates share.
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
    "lang, langx, rtl-lang, wikt-lang, script, transl, transliteration, translit, tlit, w": _text_or_last_argument,
    "ill, interlanguage link, interlanguage link multi, illm": lambda arguments: arguments.first("lt", "1"),
    "linktext, chem": lambda arguments: "".join(arguments.positional) or HOLE,
    "sic": lambda arguments: "".join(arguments.positional),
    "nihongo, nihongo3, nihongo krt": lambda arguments: _term_with_glosses(*arguments.positional),
    "nihongo2, nihongo foot": "{1}",
    "lit, lit., literally, literal translation": 'lit. "{1}"',
    "angbr, angle bracket, vr, gph, grapheme": "⟨{1}⟩",
    "ipablink": "[{1}]",
    "ipaslink": "/{1}/",
    "ipa": lambda arguments: arguments["1"] if len(arguments.positional) == 1 else PRONUNCIATION,
    "respell, audio, pronunciation, pronounced, ipac-en, ipaen": PRONUNCIATION,
    "quote, blockquote, cquote, quotation, bquote, block quote": _quotation,
    "convert, cvt": _convert,
    "val": _value_with_uncertainty,
    "frac, sfrac, fraction": _fraction,
    "formatnum": lambda arguments: _with_thousands_separators(arguments["1"]),
    "e, x10^": "×10^{1}",
    "10^": "10^{1}",
    "as of, asof": _as_of,
    "birth date, death date, start date, end date": _date,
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

# Renderings by name pattern, for the templates that are not in `TEMPLATES`.
FAMILIES: dict[str, Rendering] = {
    r"infobox.*|.*(?:sidebar|taxobox|speciesbox)|short description|use .*|pp(?:-.*)?|.*-stub": "\n",
    r"(?:sfn|efn).*|.*(?:needed|missing|[ -]inline)|citation need.*": "",
    r"lang-.*": "{1}",
    r"script/.*": "{1}",
    r"ipac?-.*|audio-.*": PRONUNCIATION,
}
_TEMPLATE_NAME = re.compile(r"\s*+(?:(?i:template):)?([^|:]*+)[|:]?")


@lru_cache(maxsize=2**14)
def _rendering(name: str) -> Rendering:
    name = name.replace("_", " ").strip().lower()
    if name in TEMPLATES:
        return TEMPLATES[name]
    return next((rendering for family, rendering in FAMILIES.items() if re.fullmatch(family, name)), HOLE)


def render(template: str) -> str:
    """Returns the wikitext that replaces a template, given the text between its double braces."""
    name = _TEMPLATE_NAME.match(template)
    assert name
    rendering = _rendering(name[1][:_MAX_NAME_CHARACTERS])
    if isinstance(rendering, str) and "{" not in rendering:
        return rendering
    arguments = Arguments(template[name.end() :])
    try:
        if callable(rendering):
            return rendering(arguments)
        return re.sub(r"\{(\w+)\}", lambda field: arguments.first(field[1]), rendering)
    except (LookupError, ValueError):
        return HOLE
