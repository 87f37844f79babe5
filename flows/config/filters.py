"""Reads the `filters.NAME.FIELD` settings. A filter is a function that drops sentences or documents from corpora."""

from dataclasses import asdict, replace

from common.errors import InputError
from common.job import Sections
from common.user_code import is_user_class
from flows.config.load import nearest
from flows.config.schema import Settings, corpora_of, rows_of
from pipelines.filters.built_in import BUILT_IN_FILTERS, level_of, libraries_of
from pipelines.filters.project import path_options
from pipelines.settings import FilterSettings

Filters = dict[str, FilterSettings]


def filters_of(settings: Settings) -> Filters:
    """Validates every filter's settings, and returns the enabled filters, sorted by name."""
    rows = {name: FilterSettings(**row) for name, row in sorted(rows_of(settings, "filters").items())}
    for name, declared in rows.items():
        _check_function(name, declared)
        _check_corpora(name, declared, list(corpora_of(settings)))
    return {name: declared for name, declared in rows.items() if declared.enabled}


def filter_sections(filters: Filters) -> Sections:
    """Returns the filters' settings in the form `{"filters.NAME": {field: value}}`.

    Defaults are omitted, and corpora and options are sorted, so that equivalent filters give the same cache key.
    """
    defaults = asdict(FilterSettings())
    sections = {}
    for name, declared in filters.items():
        has_default_level = level_of(declared) == level_of(replace(declared, level="auto"))
        canonical = replace(
            declared,
            level="auto" if has_default_level else declared.level,
            corpora=tuple(sorted(set(declared.corpora))),
            options=dict(sorted(declared.options.items())),
        )
        fields = asdict(canonical).items()
        sections[f"filters.{name}"] = {field: value for field, value in fields if value != defaults[field]}
    return sections


def user_functions(filters: Filters) -> tuple[str, ...]:
    return tuple(declared.function for declared in filters.values() if is_user_class(declared.function))


def data_patterns(filters: Filters) -> tuple[str, ...]:
    """Returns the paths or globs of the data that the filters read, from each filter's `files` and `options`."""
    return tuple(path for declared in filters.values() for path in (*declared.files, *path_options(declared).values()))


def filter_libraries(filters: Filters) -> tuple[str, ...]:
    return tuple(library for declared in filters.values() for library in libraries_of(declared))


def _check_function(name: str, declared: FilterSettings) -> None:
    choices = f"file.py:name, or to a built-in filter: {', '.join(BUILT_IN_FILTERS)}"
    if not declared.function:
        raise InputError(
            f"The filter {name} has no function. Check the filter's name, or set filters.{name}.function to {choices}."
        )
    if is_user_class(declared.function):
        return
    if declared.function not in BUILT_IN_FILTERS:
        raise InputError(f"filters.{name}.function: there is no filter {declared.function!r}. Set it to {choices}.")
    if declared.files:
        raise InputError(f"filters.{name}.files: the built-in filter {declared.function} reads no files. Remove them.")


def _check_corpora(name: str, declared: FilterSettings, corpora: list[str]) -> None:
    for corpus in declared.corpora:
        if corpus in ("stories", "rocstories"):
            raise InputError(
                f"filters.{name}.corpora: filters do not apply to the stories. Choose from {', '.join(corpora)}."
            )
        if corpus not in corpora:
            raise InputError(
                f"filters.{name}.corpora: there is no corpus {corpus!r}. Did you mean {nearest(corpus, corpora)}?"
            )
