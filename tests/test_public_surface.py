"""What docs/api.md promises. Anything may be added; nothing here may change."""

import inspect
import re

import typer

import storycloze
from common.settings import settings_of
from common.tables import PAIRS
from flows.api import audit, compare, export_system, load_system, predict, read_cases
from flows.cli.main import app
from flows.config.load import PRESETS
from flows.config.request import Request
from flows.config.schema import FIELDS, TABLES
from flows.engine.plan import Plan
from flows.flow import full_pipeline
from flows.harness import HarnessModel
from model.api import StoryModel
from model.evaluation.results import PREDICTIONS
from model.evaluation.rules import RULES
from model.evaluation.system import Case, Learner, System
from tests.helpers import ROOT


def surface():
    root = typer.main.get_command(app)
    for name, command in {"storycloze": root, **root.commands}.items():
        yield from (
            f"command {name} {option}" for param in command.params for option in (*param.opts, *param.secondary_opts)
        )
    yield from (f"setting {key}" for key in FIELDS)
    yield from (f"setting {table}.NAME.{name}" for table, kind in TABLES.items() for name in settings_of(kind))
    yield from (f"choice {key} {choice}" for key, field in FIELDS.items() for choice in field.choices)
    yield from (f"preset {path.stem}" for path in PRESETS.glob("*.toml"))
    yield from (f"rule {rule}" for rule in RULES)
    yield from (f"python storycloze {name}" for name in dir(storycloze))
    graph = Plan(Request()).graph
    yield from (f"stage {name}" for name, stage in graph.items() if not stage.id.variant or stage.role == "evaluate")
    yield from (f"column pairs {column.name} {column.type}" for column in PAIRS)
    yield from (f"column predictions {column.name} {column.type}" for column in PREDICTIONS)
    yield from (f"case {place} {name}" for place, name in enumerate(Case._fields))
    methods = [getattr(StoryModel, name) for name in ("__init__", "score", "choose", "score_many", "generate")]
    by_name = [load_system, export_system, compare, read_cases, predict, audit]
    system = [System.__init__, Learner.fit, System.score]
    for function in [full_pipeline.fn, *methods, *by_name, HarnessModel.__init__, *system]:
        for place, parameter in enumerate(inspect.signature(function).parameters.values()):
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            position = "*" if parameter.kind is parameter.KEYWORD_ONLY else place
            yield f"python {function.__qualname__} {position} {parameter.name}{default}"


def test_nothing_public_is_gone_or_changed():
    def entries(lines):
        """The position of `**options` means nothing."""
        return {re.sub(r"\d+ options$", "options", line) for line in lines}

    assert entries((ROOT / "tests/fixtures/public-surface.txt").read_text().splitlines()) <= entries(surface())
