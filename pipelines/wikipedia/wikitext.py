"""Turns wikitext into paragraphs of prose.

Every regex runs in linear time. A match that starts at an unclosed `[[` or `<` fails at the next `[[` or `<`.

Three markers are inserted into the text. `HOLE` stands for missing words, `PRONUNCIATION` for a removed pronunciation,
and `NO_SPLIT` follows punctuation that does not end a sentence.
"""

import html
import re
from collections import defaultdict
from itertools import zip_longest

from common.text import normalize_text
from pipelines.funnel import Drops, Funnel
from pipelines.segmenting.documents import BREAK, Paragraphs, is_finished, without_note_marks
from pipelines.segmenting.markers import HOLE, NO_SPLIT, PRONUNCIATION
from pipelines.wikipedia.markup import expand_templates, strip_opaque

# The headings of the sections that are dropped because they hold no prose.
APPENDICES = frozenset(
    "references, notes, footnotes, citations, sources, bibliography, further reading, external links, see also, "
    "works cited, notes and references, references and notes".split(", ")
)

# Consecutive lines are joined into one paragraph until it has this many characters.
_MAX_JOINED_CHARACTERS = 10_000

# Matches the inside of a link, which may contain other links, as an image's caption does.
_LINK_BODY = r"(?>[^\[\]]++|\[\[[^\[\]]*+\]\]|\[(?>[^\[\]]++|\[\[[^\[\]]*+\]\])*+\])*+"
# Images with their captions, categories, and links to other languages.
_HIDDEN_LINK = re.compile(
    rf"\[\[(?=[^:\]]{{2,24}}+:) ?"
    rf"(?:(?i:file|image|category) ?:{_LINK_BODY}|(?!doi|voy)(?:[a-z]{{2,3}}(?:-[a-z-]+)?|simple):[^\[\]|]*+)\]\]"
)
_MID_SENTENCE = re.compile(r"[\w,:] |.\(")
# Matches `[[target|text]]` or `[[text]]`, and captures the text that is displayed.
_LINK = re.compile(r"\[\[(?:[^\[\]|\n]*+\||:)?([^\[\]\n]++)\]\]")
_EXTERNAL_LINK = re.compile(r"\[(?:https?:|ftp:)?//[^\s\[\]]*+ ?([^\[\]\n]*+)\]")
_EMPHASIS = re.compile(r"''(?:'''|')?")
_BLOCK_TAG = re.compile(r"</?(?:blockquote|p|div|center|hr)\b[^<>]*+>", re.IGNORECASE)
_BEHAVIOUR_SWITCH = re.compile(r"__[A-Za-z]{3,20}__")
_EXPONENT_START = re.compile(r"<sup>(?<=\d<sup>)(?=[-−+\d]|&minus;)")
_FRACTION = re.compile(r"<sup>(\d{1,4})</sup>(?:[/⁄]|&frasl;)<sub>(\d{1,4})</sub>")
_SUPERSCRIPT_NOTE = re.compile(r'<sup>(?<=[.!?,;"]<sup>)[^<>]{1,12}</sup>')
_LINE_BREAK = re.compile(r"</?br\b[^<>]*+>", re.IGNORECASE)
_INLINE_TAG = re.compile(
    r"</?(?:[bisuq]|em|strong|small|big|su[bp]|span|font|code|tt|var|kbd|samp|abbr|cite|dfn|del|ins|mark|bdi|wbr|time"
    r"|section|(?:no|only)include)\b[^<>]*+>",
    re.IGNORECASE,
)
# A pronunciation that annotates a word is removed. The annotated word is either an article's subject, which is in bold
# and may be followed by brackets, or a word in a non-Latin script. Elsewhere, as in "the phoneme /i/", the
# pronunciation is a word of the sentence, and leaves a hole.
_SUBJECT_PRONUNCIATION = re.compile(rf"((?<=\S)'''(?: \([^()]{{1,80}}+\))?)(?> ?{PRONUNCIATION})++")
_FOREIGN_WORD_PRONUNCIATION = re.compile(rf"(?<=[^\x00-\u024f{PRONUNCIATION}]) {PRONUNCIATION}(?=,)")
_BRACKETED_PRONUNCIATION = re.compile(rf" ?\(([^(){PRONUNCIATION}]*+{PRONUNCIATION}[^()]*+)\)")
# Matches one or more pronunciation markers, with any label such as "French:" or "pronounced".
_PRONUNCIATION_CLAUSE = re.compile(
    rf"(?:[\w .]{{0,30}}:|(?i:pronounced|also))?(?>[ ,]|or|and|also)*+{PRONUNCIATION}"
    rf"(?>[ ,{PRONUNCIATION}]|(?:or|and|also)\b)*+"
)
# An unknown template directly after the end of a sentence is treated as a footnote marker.
_FOOTNOTE = re.compile(rf"{HOLE}(?<=[a-z\"')]{{2}}[.!?]{HOLE}){HOLE}*+(?= [A-Z]|$)")
_SPACE_BEFORE_PUNCTUATION = re.compile(r" (?=[,.;](?: |$))(?<=[\w\")] )")

_MARKUP_SIGNS = ("{", "}", "|", "[[", "]]", "==", "://", "__")
_TAG_OR_ENTITY = re.compile(r"<[/a-zA-Z!]|&#?\w{2,8};")
# Punctuation left behind by removed text. `re` finds a literal first character much faster than a character class, so
# each punctuation mark has its own pattern.
_GAP_FINDERS = [
    (mark, re.compile(re.escape(mark) + around).search)
    for mark, around in {
        ",": r"(?:[,;)]|(?<![^ ],))",
        ";": r"(?:[,;)]|(?<![^ ];))",
        ".": r"(?<= \.)(?: [^.]|$)",
        "(": r'[ "]*+[,;)]',
        ")": r"(?<![^ ]\))",
    }.items()
]

BOLD = "'" * 3
_APOSTROPHE_RUN = re.compile(r"''++")
# Matches a possible name or title: a link, or up to 60 characters in italics or bold.
_NAME = re.compile(r"\[\[[^\[\]]{1,200}+\]\]|('{2,5}+)(?>[^']|'(?!')){1,60}+\1")
_MARK_INSIDE_NAME = re.compile(r"[!?](?= )")
# Matches a "!" or "?" that ends a name but not the sentence, as in "''Oklahoma!'' (1943)" and "[[Yahoo!]] Inc.".
_MARK_ENDING_NAME = re.compile(r"[!?](?=(?:\]\]|'')[\]']{0,5}+ (?:\(|Inc\b))")
# Exclamations are rare in Wikipedia, so "Yahoo! Japan" is read as one name even without markup. The "!" does end the
# sentence if one of these words follows it.
_SENTENCE_OPENERS = (
    "The|A|An|It|Its|He|His|She|Her|They|Their|This|That|These|There|In|On|As|By|After|When|But|And|I|We|You"
)
_NAME_WITH_EXCLAMATION_MARK = re.compile(rf"\b[A-Z]\w{{0,30}}+!(?=(?:\]\])? (?!(?:{_SENTENCE_OPENERS})\b)[A-Z])")


def drop_reason(text: str) -> str | None:
    """Returns the reason to drop a sentence, or None to keep it.

    "hole" means that words are missing, as in "The river () is long." "markup" means that some wikitext remains, such
    as "[[". "fragment" means that the text has no final punctuation.
    """
    if HOLE in text or PRONUNCIATION in text:
        return "hole"
    for mark, find_gap in _GAP_FINDERS:
        if mark in text and find_gap(text):
            return "hole"
    if _has_markup(text):
        return "markup"
    return None if is_finished(text) else "fragment"


def _has_markup(text: str) -> bool:
    """Returns whether any markup remains. Searching for single characters is several times faster than a regex."""
    for mark in _MARKUP_SIGNS:
        if mark[-1] in text and mark in text:
            return True
    return ("<" in text or "&" in text) and bool(_TAG_OR_ENTITY.search(text))


def prose(wikitext: str, funnel: Funnel) -> Paragraphs:
    """Returns an article's paragraphs, with a `BREAK` wherever a heading, list or table was removed."""
    text = expand_templates(strip_opaque(wikitext))
    text = _HIDDEN_LINK.sub(_hidden_link_replacement, text)
    text = _BLOCK_TAG.sub("\n\n", text)
    text = _BEHAVIOUR_SWITCH.sub("\n\n", text)
    text = _without_inline_markup("\n".join(_prose_lines(text, funnel.dropped["lines"])))
    paragraphs = [BREAK]
    continues = False
    for line in text.split("\n"):
        if line == "*":
            paragraphs.append(BREAK)
        elif line := line and _normalise(line):
            if continues and paragraphs[-1] and len(paragraphs[-1]) < _MAX_JOINED_CHARACTERS:
                paragraphs[-1] += f" {line}"  # In wikitext, a single newline is a space.
            else:
                # After a formula or list, a line that starts in lower case is the end of an interrupted sentence.
                is_sentence_tail = len(paragraphs) > 1 and not paragraphs[-1] and line.partition(" ")[0].islower()
                paragraphs.append(HOLE + line if is_sentence_tail else line)
        continues = bool(line) and not is_finished(line)
    return paragraphs


def _hidden_link_replacement(link: re.Match[str]) -> str:
    """Returns `HOLE` for a small image in mid-sentence, which stands for a word or symbol, and "" for other links."""
    before = link.string[max(0, link.start() - 2) : link.start()]
    return HOLE if _MID_SENTENCE.fullmatch(before) and "thumb" not in link[0] else ""


def _prose_lines(text: str, dropped: Drops) -> list[str]:
    """Returns the lines of running text, with a "*" line wherever other lines were removed."""
    kept = []
    removed: defaultdict[str, list[str]] = defaultdict(list)
    table_depth = 0
    appendix_level = 0
    for line in text.split("\n"):
        line = line.strip()
        start = line[:1]
        if not start:
            kept.append("")
            continue
        if start == "=" and line.rstrip(HOLE + " ")[-1] == "=":
            level = len(line) - len(line.lstrip("="))
            if not appendix_level or level <= appendix_level:
                appendix_level = level if line.strip("= ").lower() in APPENDICES else 0
            table_depth = 0  # A heading also ends a table that was never closed.
            reason = "heading"
        elif appendix_level:
            reason = "appendix"
        elif start in "{:" and line.lstrip(": ").startswith("{|"):
            table_depth += 1
            reason = "table"
        elif table_depth:
            if line[:2] == "|}":
                table_depth -= 1
            reason = "table"
        elif start in "|!":
            if line[:2] == "|-":  # A row outside any table belongs to a table that a template opened.
                table_depth = 1
            reason = "table"
        elif start in "*#:;" or line.startswith("----"):
            reason = "list"
        elif start == HOLE and not line.strip(HOLE + " .,"):
            reason = "template"
        else:
            if PRONUNCIATION in line:
                line = _SUBJECT_PRONUNCIATION.sub(r"\1", line)
            kept.append(with_punctuation_guarded(line))
            continue
        removed[reason].append(line)
        if not kept or kept[-1] != "*":
            kept.append("*")
    for reason, lines in removed.items():
        dropped.add(reason, *lines)
    return kept


def _without_inline_markup(text: str) -> str:
    text = "".join(_LINK.split(text))
    text = _EMPHASIS.sub("", "".join(_EXTERNAL_LINK.split(text)))
    if "<sup>" in text:
        text = _SUPERSCRIPT_NOTE.sub("", text)
        text = _FRACTION.sub(_fraction, text)
        text = _EXPONENT_START.sub("^", text)
    return _INLINE_TAG.sub("", _LINE_BREAK.sub(" ", text))


def _fraction(match: re.Match[str]) -> str:
    follows_number = match.string[match.start() - 1 : match.start()].isdigit()
    return f"{' ' if follows_number else ''}{match[1]}/{match[2]}"


def _normalise(line: str) -> str:
    line = normalize_text(html.unescape(line) if "&" in line else line)
    if "[" in line:
        line = without_note_marks(line)
    if PRONUNCIATION in line:
        line = _BRACKETED_PRONUNCIATION.sub(_without_pronunciations, line)
    if HOLE in line:
        line = _FOOTNOTE.sub("", line)
    # A removed footnote can leave a space before punctuation. Deleting the space cannot hide missing words, because
    # those are marked by `HOLE`.
    if " ," in line or " ." in line or (";" in line and " ;" in line):
        line = _SPACE_BEFORE_PUNCTUATION.sub("", line)
    return line


def _without_pronunciations(brackets: re.Match[str]) -> str:
    clauses = []
    for clause in map(str.strip, brackets[1].split(";")):
        clause = _FOREIGN_WORD_PRONUNCIATION.sub("", clause)
        if leading := _PRONUNCIATION_CLAUSE.match(clause):
            clause = clause[leading.end() :]
        clauses.append(clause.rstrip(f" ,{PRONUNCIATION}") if ":" not in clause else clause)
    kept = "; ".join(filter(None, clauses))
    return f" ({kept})" if kept else ""


def with_punctuation_guarded(line: str) -> str:
    """Escapes apostrophes that follow italics, and adds `NO_SPLIT` after "!" or "?" in a name.

    Must run before markup is removed, because links, italics and bold show where the names are.
    """
    if BOLD in line:
        line = _escape_apostrophes_after_italics(line)
    if "!" in line or "?" in line:
        line = _NAME.sub(lambda name: _MARK_INSIDE_NAME.sub(rf"\g<0>{NO_SPLIT}", name[0]), line)
        line = _MARK_ENDING_NAME.sub(rf"\g<0>{NO_SPLIT}", line)
    if "!" in line:
        line = _NAME_WITH_EXCLAMATION_MARK.sub(rf"\g<0>{NO_SPLIT}", line)
    return line


def _escape_apostrophes_after_italics(line: str) -> str:
    """Escapes an apostrophe that directly follows italic text, so that it is not removed as markup.

    Wikitext marks italics with two apostrophes, and bold with three. In `''Hamlet'''s plot`, the run of three is not
    bold: two apostrophes end the italics, and the third belongs to "Hamlet's".
    """
    runs = list(_APOSTROPHE_RUN.finditer(line))
    parts = []
    position = 0
    in_italics = False
    in_bold = False
    for run, following in zip_longest(runs, runs[1:]):
        length = len(run[0])
        is_after_word = line[run.start() - 1 : run.start()].strip()
        is_possessive = line.startswith(("s ", " "), run.end())
        opens_bold = not is_possessive and following is not None and len(following[0]) > 2
        if length == 3 and in_italics and not in_bold and is_after_word and not opens_bold:
            parts += [line[position : run.start()], "''&#39;"]
            position = run.end()
            length = 2
        # Two apostrophes toggle italics, three toggle bold, and five toggle both.
        if length in (2, 5):
            in_italics = not in_italics
        if length > 2:
            in_bold = not in_bold
    return "".join([*parts, line[position:]])
