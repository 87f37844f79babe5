"""Builds files in each format, and wraps calls that several test modules make."""

import bz2
import csv
import io
import tarfile
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from pipelines.pairs.minhash import find_duplicates, letters, summarise
from pipelines.stories.cases import cases_of
from pipelines.stories.sets import answers_of as answers_in


def parquet(**columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def delimited(rows, **options):
    file = io.StringIO()
    csv.writer(file, **options).writerows(rows)
    return file.getvalue()


def workbook(rows):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [["My export"], [], *rows]:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def zipped(**members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def tar(**members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return file.getvalue()


def multistream(data, size):
    return b"".join(bz2.compress(data[i : i + size]) for i in range(0, len(data), size))


def answers_of(table, numbering="auto"):
    return answers_in(table, cases_of(table), numbering).numbers


def statuses_of(texts):
    return find_duplicates(*summarise(enumerate(letters("".join(text)) for text in texts)), 0.6)[0].tolist()
