"""Templates that carry numbers: measurements, fractions and dates."""

import calendar
import re

from pipelines.wikipedia.arguments import Arguments

_RANGES = {"-": "–", "–": "–", "to(-)": " to ", "and(-)": " and ", "+/-": " ± ", "x": " by ", ",": ", "} | {
    word: f" {word} " for word in ("to", "and", "or", "by", "±", "×")
}
# Unit codes that are not how the unit is written.
_UNITS = {
    **{f"{unit}2": f"{unit}²" for unit in ("km", "m", "cm", "mm")},
    **{f"{unit}3": f"{unit}³" for unit in ("km", "m", "cm")},
    **{f"sq{unit}": f"sq {unit}" for unit in ("mi", "ft", "in", "yd", "km", "m")},
    **{f"cu{unit}": f"cu {unit}" for unit in ("mi", "ft", "in", "yd")},
    **{"C": "°C", "F": "°F", "C-change": "°C", "F-change": "°F", "c": "°C", "f": "°F", "mi2": "sq mi"},
    **{
        "acre": "acres",
        "LT": "long tons",
        "ST": "short tons",
        "MT": "tonnes",
        "oilbbl": "barrels",
        "smi": "mi",
    },
    **{
        "USgal": "US gallons",
        "impgal": "imperial gallons",
        "kph": "km/h",
        "m3/s": "m³/s",
        "cuft/s": "cu ft/s",
    },
    **{
        "PD/sqmi": "per sq mi",
        "PD/km2": "per km²",
        "PD/sqkm": "per km²",
        "/km2": "per km²",
        "/sqmi": "per sq mi",
    },
}
# With these, the page shows only the conversion, or only a unit.
_SHOWS_NO_INPUT = ("out", "number", "unit")
_SCALES = {"e3": "thousand", "e6": "million", "e9": "billion", "e12": "trillion"}
_NUMBER = re.compile(r"[-−+]?[\d.,]*\d[\d/+e–-]*")


def grouped(number: str) -> str:
    return f"{int(number):,}" if re.fullmatch(r"[1-9][0-9]{3,17}", number) else number


def convert(arguments: Arguments) -> str:
    """The measurement as its author gave it, without the conversion."""
    value, unit, *rest = arguments.positional
    if not _NUMBER.fullmatch(value[:40]) or arguments.get("disp", "").startswith(_SHOWS_NO_INPUT):
        raise ValueError(value)
    text = grouped(value).replace("+", " ")
    for _ in range(8):
        if unit in _RANGES:
            text += _RANGES[unit] + grouped(rest.pop(0))
            unit = rest.pop(0)
    text += f" {_unit(unit, singular=text == '1' or arguments.get('adj') == 'on')}"
    if len(rest) > 1 and _NUMBER.fullmatch(rest[0][:40]) and rest[1].isalpha():  # 6 ft 2 in
        text += f" {rest[0]} {_unit(rest[1])}"
    return f"{text} {rest[-1].lstrip('-')}" if arguments.get("adj") == "mid" and rest else text


def _unit(code: str, singular: bool = False) -> str:
    scale = next((prefix for prefix in _SCALES if code.startswith(prefix)), "")
    name = _UNITS.get(code.removeprefix(scale), code.removeprefix(scale))
    if singular and name != code and "/" not in name:
        name = name.removesuffix("s")
    return f"{_SCALES[scale]} {name}" if scale else name


def value(arguments: Arguments) -> str:
    number, *errors = arguments.positional
    text = grouped(number) + (f" ± {errors[0]}" if len(errors) == 1 and errors[0][0] != "(" else "".join(errors))
    text += f"×10^{arguments['e']}" if "e" in arguments else ""
    text += f" {unit}" if (unit := arguments.get("u") or arguments.get("ul")) else ""
    return text + (f"/{per}" if (per := arguments.get("up") or arguments.get("upl")) else "")


def fraction(arguments: Arguments) -> str:
    *whole, top, bottom = ["1", *parts] if len(parts := arguments.positional) == 1 else parts
    return " ".join([*whole, f"{top}/{bottom}"])


def date(arguments: Arguments) -> str:
    year, month, day = [*arguments.positional, "", ""][:3]
    month = calendar.month_name[int(month)] if month.isdecimal() else month
    if day and arguments.get("df", "").lower() == "us":
        return f"{month} {int(day)}, {year}"
    return " ".join(filter(None, [day.lstrip("0"), month, year]))


def as_of(arguments: Arguments) -> str:
    lead = "" if arguments.get("bare") else "Since" if arguments.get("since") else "As of"
    words = [lead.lower() if arguments.get("lc") else lead, arguments.get("pre"), date(arguments)]
    return arguments.get("alt") or " ".join(filter(None, words)) + arguments.get("post", "")
