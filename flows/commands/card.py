"""The model card of an exported system."""

from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from common.redaction import redact
from common.versions import library_version
from flows.config.origins import recorded_origins
from flows.config.request import DEFAULT_PRESET, Request
from flows.config.sources import SAMPLE_NAME
from flows.graph.stage import with_ancestors
from flows.report import provenance
from flows.report.findings import with_interval
from flows.report.formats import as_markdown, markdown_text
from flows.report.install import SOURCE, installation
from flows.report.outcomes import Results, mean_accuracy
from flows.report.tables import Manifests, Row, input_rows, raw_files, read_manifests, sampled_roles
from flows.resolve.system import FoundSystem

CARD_FILE = "README.md"


class PretrainedModel(NamedTuple):
    """A model from elsewhere that the system is built on."""

    section: str
    # Where its copy is. Empty if the folder itself is that model, tuned.
    place: str
    name: str
    version: str
    licence: str
    contaminated: bool = False


def model_card(found: FoundSystem, request: Request, bases: list[PretrainedModel], has_code: bool) -> str:
    manifests = read_manifests(found.folders)
    training, figures = found.training_files(), _figure_rows(found)
    sets = manifests["cloze"].data if figures and "cloze" in manifests else {}
    evaluation = manifests.get(found.evaluation.name)
    libraries = {name: library_version(name) for name in found.evaluation.code.libraries}
    recorded = [library for manifest in manifests.values() for library in manifest.libraries.items()]
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters |= {"table": as_markdown, "text": markdown_text}
    return templates.get_template("card.md").render(
        name=found.system.name,
        declared=found.system.declared,
        about=redact(found.system.declared.about),
        note=evaluation.counts.get("note", "") if evaluation else "",
        has_code=has_code,
        tuned_from=next((base for base in bases if not base.place), None),
        contaminated=[base.name for base in bases if base.contaminated],
        figures=figures,
        is_trained=bool(found.needs),
        unknown_origin=[name for name in found.needs if name not in manifests],
        training_files=input_rows(training),
        sets=input_rows(sets),
        made_from_sample=sampled_roles(training),
        evaluated_on_sample=sampled_roles(sets),
        installation=installation((libraries | dict(recorded)).items()),
        source_folder=SOURCE,
        **_to_repeat(found, request, manifests),
        settings=_setting_rows(found, manifests),
        adopted=[name for name, manifest in manifests.items() if manifest.adopted],
        bases=list(map(_base_row, bases)),
        is_pretrained=any(base.section != "tagger" for base in bases),
        libraries={"storycloze": library_version("storycloze"), **libraries},
    )


def _to_repeat(found: FoundSystem, request: Request, manifests: Manifests) -> dict[str, Any]:
    """Returns the command that makes and evaluates the system, and how to get its data."""
    if run := found.run:
        preset, changed, used = run.preset, run.changed, [name for name in run.external if "." not in name]
        data = SAMPLE_NAME if run.sample else run.data
    else:
        data, preset, used = request.data or "", request.preset or DEFAULT_PRESET, list(request.use)
        changed = request.changes(request.settings())
    if not preset:  # The run's record has no options.
        return {"command": ""}
    options = provenance.RunOptions(
        found.evaluation.name, data, preset, changed, used, external=[], origins=recorded_origins(data, changed)
    )
    by_role = raw_files(manifests)
    return {
        "command": provenance.command_to_repeat(options, by_role),
        "layout": provenance.data_layout(options, by_role),
        "downloads": provenance.download_commands(options, by_role),
    }


def _setting_rows(found: FoundSystem, manifests: Manifests) -> list[Row]:
    """Returns the settings of every stage that went into its weights."""
    stages = [stage.name for stage in with_ancestors(found.graph, found.needs) if stage.role != "cloze"]
    settings = {key: value for name in stages if name in manifests for key, value in manifests[name].settings.items()}
    return provenance.setting_rows(provenance.without_locations(settings))


def _figure_rows(found: FoundSystem) -> list[Row]:
    stages, name = ("cloze", found.evaluation.name), found.system.name
    if not found.has_figures:
        return []
    results = Results({stage: found.folders[stage] for stage in stages}, [name])
    rows = []
    for metric in results.metrics:
        outcomes, rule = results.sets[metric["split"]], metric["rule"]
        swapped = outcomes.right(name, rule, "swapped_choice")
        is_cross_validated = metric["split"] == found.system.declared.fitted_on
        rows.append(
            {
                "set": f"{metric['split']}, cross-validated" if is_cross_validated else metric["split"],
                "rule": f"{rule} (headline)" if metric["headline"] else rule,
                "cases": f"{metric['n']:,}",
                "accuracy": with_interval(metric),
                "with another story": with_interval(mean_accuracy(swapped))
                if outcomes.has_control(name)
                else "not tried",
            }
        )
    return rows


def _base_row(base: PretrainedModel) -> Row:
    return {
        "model": base.name,
        "revision": base.version or "not known",
        "licence": base.licence or "not stated",
        "copy": base.place or "the tuned weights replace it",
    }
