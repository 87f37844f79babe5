"""The model card of an exported system."""

from pathlib import Path
from typing import NamedTuple

import jinja2

from common.redaction import redact
from common.versions import library_version
from flows.config.data_folder import SAMPLE_NAME
from flows.config.origins import recorded_origins
from flows.config.request import Request
from flows.graph.stage import Graph, with_ancestors
from flows.report.findings import with_interval
from flows.report.formats import as_markdown, markdown_text
from flows.report.glossary import describe_rule
from flows.report.install import SOURCE, Library, installation
from flows.report.outcomes import Results, mean_accuracy
from flows.report.provenance import (
    Provenance,
    RunOptions,
    provenance_of_run,
    recorded_libraries,
    setting_rows,
    without_locations,
)
from flows.report.tables import Manifests, Row, input_rows, read_manifests, roles_from_sample
from flows.resolve.system import FoundSystem

CARD_FILE = "README.md"
# Marks a system's default scoring rule in the table of accuracies.
HEADLINE_SUFFIX = " (headline)"


class PretrainedModel(NamedTuple):
    """An external model that the system is built on."""

    # The section of the settings that names the model, such as `lm` or `tagger`.
    section: str
    # The path of the model's copy in the exported folder. Empty if the export has fine-tuned weights instead of a copy.
    path: str
    name: str
    version: str
    licence: str
    # Whether the model's training data includes text of the Story Cloze Test.
    contaminated: bool = False


def model_card(
    exported: FoundSystem, request: Request, pretrained_models: list[PretrainedModel], has_code: bool
) -> str:
    manifests = read_manifests(exported.folders)
    training = exported.training_files()
    accuracies = _accuracy_rows(exported)
    sets = manifests["cloze"].data if accuracies and "cloze" in manifests else {}
    evaluation = manifests.get(exported.evaluation.name)
    libraries = {name: library_version(name) for name in exported.evaluation.code.libraries}
    to_install = libraries | dict(recorded_libraries(manifests))
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters |= {"table": as_markdown, "text": markdown_text}
    return templates.get_template("card.md").render(
        name=exported.system.name,
        declared=exported.system.declared,
        about=redact(exported.system.declared.about),
        note=evaluation.counts.get("note", "") if evaluation else "",
        has_code=has_code,
        tuned_from=next((model for model in pretrained_models if not model.path), None),
        contaminated=[model.name for model in pretrained_models if model.contaminated],
        accuracies=accuracies,
        rules={rule: describe_rule(rule) for rule in (row["rule"].removesuffix(HEADLINE_SUFFIX) for row in accuracies)},
        is_trained=bool(exported.needs),
        unknown_origin=[name for name in exported.needs if name not in manifests],
        training_files=input_rows(training),
        sets=input_rows(sets),
        made_from_sample=roles_from_sample(training),
        evaluated_on_sample=roles_from_sample(sets),
        provenance=_provenance(exported, request, manifests, list(to_install.items())),
        source_folder=SOURCE,
        settings=_setting_rows(exported, manifests),
        adopted=[name for name, manifest in manifests.items() if manifest.adopted],
        bases=list(map(_pretrained_model_row, pretrained_models)),
        is_pretrained=any(model.section != "tagger" for model in pretrained_models),
        libraries={"storycloze": library_version("storycloze"), **libraries},
    )


def _provenance(exported: FoundSystem, request: Request, manifests: Manifests, libraries: list[Library]) -> Provenance:
    """Returns how to install storycloze, get the data, and train and evaluate the system again."""
    if run := exported.run:
        data = SAMPLE_NAME if run.sample else run.data
        preset = run.preset
        changed = run.changed
        used = [name for name in run.external if "." not in name]
    else:
        data = request.data or ""
        preset = request.preset_name
        changed = request.changes(request.settings())
        used = list(request.use)
    if not preset:  # The run's options were not recorded.
        return Provenance(installation=installation(libraries))
    options = RunOptions(
        exported.evaluation.name, data, preset, changed, used, external=[], origins=recorded_origins(data, changed)
    )
    return provenance_of_run(options, manifests, libraries)


def _setting_rows(exported: FoundSystem, manifests: Manifests) -> list[Row]:
    """Returns the settings that affect the system's weights. For an ensemble, each row also names its network."""
    if not exported.system.members:
        return _lineage_setting_rows(exported.graph, exported.needs, manifests)
    return [
        {"network": network, **row}
        for network in exported.needs
        for row in _lineage_setting_rows(exported.graph, [network], manifests)
    ]


def _lineage_setting_rows(graph: Graph, last_stages: list[str], manifests: Manifests) -> list[Row]:
    stages = [stage.name for stage in with_ancestors(graph, last_stages) if stage.role != "cloze"]
    settings = {key: value for name in stages if name in manifests for key, value in manifests[name].settings.items()}
    return setting_rows(without_locations(settings))


def _accuracy_rows(exported: FoundSystem) -> list[Row]:
    stages = ("cloze", exported.evaluation.name)
    name = exported.system.name
    if not exported.has_accuracy:
        return []
    results = Results({stage: exported.folders[stage] for stage in stages}, [name])
    rows = []
    for metric in results.metrics:
        outcomes = results.sets[metric["split"]]
        rule = metric["rule"]
        swapped = outcomes.right(name, rule, "swapped_choice")
        is_cross_validated = metric["split"] == exported.system.declared.fitted_on
        rows.append(
            {
                "set": f"{metric['split']}, cross-validated" if is_cross_validated else metric["split"],
                "rule": rule + HEADLINE_SUFFIX if metric["headline"] else rule,
                "cases": f"{metric['n']:,}",
                "accuracy": with_interval(metric),
                "shuffled context": with_interval(mean_accuracy(swapped)) if outcomes.has_control(name) else "not run",
            }
        )
    return rows


def _pretrained_model_row(model: PretrainedModel) -> Row:
    return {
        "model": model.name,
        "revision": model.version or "not known",
        "licence": model.licence or "not stated",
        "copy": model.path or "the tuned weights replace it",
    }
