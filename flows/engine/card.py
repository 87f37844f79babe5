"""The model card of an exported system."""

from pathlib import Path
from typing import NamedTuple

import jinja2

from common.redaction import redact
from common.versions import library_version
from flows.engine.find_system import FoundSystem
from flows.report.findings import with_interval
from flows.report.formats import as_markdown, markdown_text
from flows.report.outcomes import Results, mean_accuracy
from flows.report.tables import Row, input_rows, read_manifests, sampled_roles

CARD_FILE = "README.md"


class PretrainedModel(NamedTuple):
    """A model from elsewhere, of which the folder has a copy."""

    section: str
    place: str
    name: str
    version: str
    licence: str
    contaminated: bool = False


def model_card(found: FoundSystem, bases: list[PretrainedModel], has_code: bool) -> str:
    manifests = read_manifests(found.folders)
    training, figures = found.training_files(), _figure_rows(found)
    sets = manifests["cloze"].data if figures and "cloze" in manifests else {}
    evaluation = manifests.get(found.evaluation.name)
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
        contaminated=[base.name for base in bases if base.contaminated],
        figures=figures,
        is_trained=bool(found.needs),
        unknown_origin=[name for name in found.needs if name not in manifests],
        training_files=input_rows(training),
        sets=input_rows(sets),
        made_from_sample=sampled_roles(training),
        evaluated_on_sample=sampled_roles(sets),
        adopted=[name for name, manifest in manifests.items() if manifest.adopted],
        bases=list(map(_base_row, bases)),
        is_pretrained=any(base.section != "tagger" for base in bases),
        libraries={name: library_version(name) for name in ("storycloze", *found.evaluation.code.libraries)},
    )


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
        "copy": base.place,
    }
