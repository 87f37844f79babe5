"""Reads cases from a table with numbered columns, or with a context and a list of endings.

A column's *role* says what the column holds, such as "context" or "ending 2". A *lead-in* is the start of a sentence
that each ending finishes. *Running text* is text that has not been split into sentences.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from common.cases import Case
from common.errors import InputError
from common.text import normalize_text, printable
from pipelines.reading.formats import Content
from pipelines.reading.tables import KEYS_ROW, TableRow, open_records, row_batches
from pipelines.segmenting.splitters import load_splitter
from pipelines.settings import SetSettings
from pipelines.stories.blanks import ANY_BLANK, split_at_blank
from pipelines.stories.columns import (
    CLOZE,
    Table,
    base_name,
    detect_by_content,
    detect_by_header,
    detect_codah,
    require_columns,
)
from pipelines.stories.layouts import WINOGRANDE
from pipelines.stories.lead_ins import (
    CONNECTIVES,
    WIKIHOW_START,
    connective_for,
    with_connective,
    with_lead_in,
    without_wikihow_marks,
)
from pipelines.stories.truthful_qa import has_marked_options, marked_options, with_listed_targets

BATCH_ROWS = 2048
MIN_ENDINGS = 2
MAX_ENDINGS = 100
EXPECTED_COLUMNS = (
    "columns named like sentence1, sentence2 or context, and like ending1, ending2 or endings. To use other names, "
    "pass --story-column and --ending-column, or give `run` the settings sets.NAME.story_columns and "
    "sets.NAME.ending_columns"
)
# The roles of the columns that hold running text, in the order in which they are read.
STORY_ROLES = ("passage", "context", "story", "question")
# The names that pandas gives an unnamed index column when it writes a CSV file, and when it reads one.
_UNNAMED = ("", "Unnamed: 0")
_QUOTED = r""""(?>[^"\\]|\\.)*+"|'(?>[^'\\]|\\.)*+'"""
# A list of strings in one cell, as JSON, Python or numpy writes it. numpy omits the commas.
_LIST = re.compile(rf"\[(?>[ ,]*+(?:{_QUOTED}))*+[ ,]*+\]")


def cloze_table(url: str, declared: SetSettings | None = None) -> Table:
    """Reads a whole file of cases, and detects its columns. Columns named in `declared` take precedence."""
    with open_records(url, Content.STORIES) as records:
        rows = next(row_batches(url, map(with_listed_targets, records)))
    return _cloze_table(url, rows, declared or SetSettings())


def tables_in_parts(url: str, declared: SetSettings | None = None) -> Iterator[tuple[Table, list[Case]]]:
    """Yields the cases of a file of any size, a batch at a time. The columns are detected from the first batch."""
    table = None
    first = 1
    with open_records(url, Content.STORIES, any_size=True) as records:
        for rows in row_batches(url, map(with_listed_targets, records), BATCH_ROWS):
            # If a later JSON record adds a field, the reader yields a new header, and the columns are detected again.
            if table is None or rows[0].number == KEYS_ROW:
                table = _cloze_table(url, rows, declared or SetSettings())
            else:
                table = replace(table, rows=[row for row in rows if row.cells != table.header])
            yield table, cases_of(table, first)
            first += len(table.rows)


def _cloze_table(url: str, rows: list[TableRow], declared: SetSettings) -> Table:
    named = [*declared.story_columns, *declared.ending_columns, declared.answer_column, declared.id_column]
    table = (
        detect_by_header(url, rows, set(named) - {""}) or detect_by_content(url, rows, CLOZE) or detect_codah(url, rows)
    )
    if not table:
        raise InputError(
            f"{url}: cannot identify the story and ending columns among {', '.join(rows[0].cells)[:200]!r}. "
            f"The file needs {EXPECTED_COLUMNS}."
        )
    table = _with_index_as_id(_with_named_columns(table, declared))
    story = () if _running_text_roles(table) else ("sentence 1",)
    endings = () if "endings" in table.columns or has_marked_options(table) else ("ending 1", "ending 2")
    require_columns(table, (*story, *endings), EXPECTED_COLUMNS)
    return table


def _with_named_columns(table: Table, declared: SetSettings) -> Table:
    """Returns the table with the detected columns replaced by those that the user named."""

    def indices_of(names: Sequence[str]) -> list[int]:
        header = list(map(base_name, table.header))
        if absent := [name for name in names if name not in header]:
            listed = ", ".join(dict.fromkeys(header)) or "missing"
            raise InputError(f"{table.url} has no column {absent[0]}: its header is {listed}. Check the column name.")
        return [index for name in names for index, cell in enumerate(header) if cell == name]

    story = indices_of(declared.story_columns)
    endings = indices_of(declared.ending_columns)
    named = {"answer": declared.answer_column, "id": declared.id_column}
    single_columns = {role: indices_of([name])[0] for role, name in named.items() if name}
    replaced_roles = {"sentence", "topic", "lead-in", *STORY_ROLES} if story else set()
    replaced_roles |= {"ending", "endings", "key"} if endings else set()
    columns = {
        role: index
        for role, index in table.columns.items()
        if role.partition(" ")[0] not in replaced_roles and index not in (*story, *endings, *single_columns.values())
    }
    columns |= {f"text {number}": index for number, index in enumerate(story, 1)}
    if len(endings) == 1:
        columns["endings"] = endings[0]
    else:
        columns |= {f"ending {number}": index for number, index in enumerate(endings, 1)}
    return replace(table, columns=columns | single_columns)


def _with_index_as_id(table: Table) -> Table:
    """Uses a pandas index column as the ids if the table has no id column, unless the index only counts the rows."""
    candidates = [i for i, name in enumerate(table.header) if name == "index" or (name in _UNNAMED and i == 0)]
    if "id" in table.columns or not candidates or candidates[0] in table.columns.values():
        return table
    indexed = replace(table, columns=table.columns | {"id": candidates[0]})
    ids = [indexed.cell(row, "id") for row in table.rows]
    row_numbers = list(map(str, range(len(table.rows) + 1)))
    are_row_numbers = ids in (row_numbers[:-1], row_numbers[1:])  # Counted from 0 or from 1.
    return table if not all(ids) or are_row_numbers else indexed


def _running_text_roles(table: Table) -> list[str]:
    """Returns the roles that hold running text. The role `story` is left out if there is a `context`."""
    roles = [role for role in STORY_ROLES if role != "story" or "context" not in table.columns]
    return [*table.numbered["text"], *(role for role in roles if role in table.columns)]


def cases_of(table: Table, first: int = 1) -> list[Case]:
    """Returns the table's cases. A case without an id gets its row's number, counted from `first`."""
    return [
        _case(table, row, printable(table.cell(row, "id")) or str(number))
        for number, row in enumerate(table.rows, first)
    ]


def _case(table: Table, row: TableRow, case_id: str) -> Case:
    sentences = table.filled(row, "sentence", least=0)
    endings = _endings(table, row)
    roles = [role for role in _running_text_roles(table) if role == "question" or not sentences]
    texts = list(filter(None, (table.cell(row, role) for role in roles)))
    if not sentences and not texts:
        raise table.error_at(row, "there is no story. Complete the row or delete it")
    question = ""
    if texts and len(sentences) + len(texts) > 1 and (table.cell(row, "question") or connective_for(texts[-1])):
        question = texts.pop()
    is_hellaswag = table.layout.name == "HellaSwag"
    if texts and (is_hellaswag or texts[0].startswith(WIKIHOW_START)):
        texts = [normalize_text(without_wikihow_marks(text)) for text in texts]
        endings = list(map(without_wikihow_marks, endings))
    for text in texts:
        sentences += _parse_list(text) or load_splitter("fast")(text)

    case = Case(case_id, sentences, endings, following=table.cell(row, "following"))
    if connective := connective_for(question):
        return with_connective(case, connective)
    if lead_in := table.cell(row, "lead-in"):
        case = case._replace(question=question, lead_in=lead_in)
    else:
        case = case._replace(question=question)
        case = _split_row_at_blank(table, row, case) or with_lead_in(case, table.layout.has_lead_ins)
    return _with_topic(case, table.cell(row, "topic")) if is_hellaswag else case


def _split_row_at_blank(table: Table, row: TableRow, case: Case) -> Case | None:
    if table.layout is not WINOGRANDE:
        # Known sets other than WinoGrande are not split at blanks, so that their results match published ones.
        return None if table.layout.name else split_at_blank(case, is_expected=False)
    if (count := len(ANY_BLANK.findall(" ".join(case.context)))) > 1:
        raise table.error_at(row, f"the sentence has {count} blanks, but must have exactly one. Correct the row")
    return split_at_blank(case, is_expected=True)


def _with_topic(case: Case, topic: str) -> Case:
    """Prefixes the story with HellaSwag's activity label, and capitalises the lead-in, which starts a sentence."""
    first, *later = case.context or [""]
    lead_in = case.lead_in.capitalize() if case.lead_in[:1].islower() else case.lead_in
    return case._replace(context=[f"{topic}: {first}".strip(), *later] if topic else case.context, lead_in=lead_in)


def _endings(table: Table, row: TableRow) -> list[str]:
    if has_marked_options(table):
        endings = [option.text for option in marked_options(table, row)]
    elif not (cell := table.cell(row, "endings")) or table.cell(row, "ending 1"):
        endings = table.filled(row, "ending", least=MIN_ENDINGS, allow_empty=table.allows_empty_endings)
    elif not (endings := _parse_list(cell)):
        raise table.error_at(row, f'the endings are {cell[:60]!r}, which is not a list. Write them as ["One.", "Two."]')
    if not all(endings) and not table.allows_empty_endings:
        raise table.error_at(row, f"ending {endings.index('') + 1} is empty. Complete the row or delete it")
    if not MIN_ENDINGS <= len(endings) <= MAX_ENDINGS:
        raise table.error_at(row, f"a case needs {MIN_ENDINGS} to {MAX_ENDINGS} endings, but this has {len(endings)}")
    return endings


def _parse_list(cell: str) -> list[str]:
    """Parses a cell such as `["One.", "Two."]`. Returns an empty list if the cell is not a list of strings."""
    if _LIST.fullmatch(cell):
        with suppress(SyntaxError, ValueError):
            texts = map(ast.literal_eval, re.findall(_QUOTED, cell))
            # JSON writes an emoji as a surrogate pair, which a round trip through UTF-16 joins.
            return [normalize_text(text.encode("utf-16", "surrogatepass").decode("utf-16")) for text in texts]
    return []


def how_it_was_read(table: Table, cases: list[Case]) -> list[str]:
    """Returns notes that tell the user how the file was interpreted, such as its layout and any unused columns."""
    remarks = [f"the file was read in the layout of {table.layout.name}"] if table.layout.name else []
    if table.header:
        remarks += _column_remarks(table)
    elif not remarks:
        remarks.append("the file has no header, so each row was read as four sentences and then two endings")
    if has_marked_options(table):
        remarks.append("as in TruthfulQA's MC1 task, each case has one true answer; blank answers were left out")
    if "following" not in table.columns and any(case.following for case in cases):
        remarks.append("where a story has a blank, each ending was read as filling the blank")
    elif any(case.lead_in in CONNECTIVES.values() for case in cases):
        remarks.append("the question `cause` was read as `because` before each ending, and `effect` as `therefore`")
    elif any(case.lead_in for case in cases):
        remarks.append("where a story stops in mid-sentence, each ending was read as finishing that sentence")
    return remarks


def _column_remarks(table: Table) -> list[str]:
    has_sentences = bool(table.numbered["sentence"])
    running = [role for role in _running_text_roles(table) if role == "question" or not has_sentences]
    remarks = []
    if running and not table.layout.name:
        columns = " and then ".join(
            dict.fromkeys(f"`{base_name(table.header[table.columns[role]])}`" for role in running)
        )
        remarks.append(f"the text of {columns} was split into the story's sentences")
    if "id" in table.columns and table.header[table.columns["id"]] in ("index", *_UNNAMED):
        remarks.append("the index column was used as the ids")
    if unread := table.unread_columns(set(STORY_ROLES) - set(running)):
        remarks.append(f"these columns were not read: {', '.join(unread)}")
    return remarks
