"""`storycloze export`: writes a system and everything it reads to a folder that loads with no store or network."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from common import files
from common.errors import InputError
from common.events import Log
from common.job import Job
from common.options import variables_in
from common.redaction import storable_options
from flows.commands.card import CARD_FILE, PretrainedModel, model_card
from flows.commands.output_folder import output_folder, require_empty
from flows.config.request import Request
from flows.graph.stage import role_of
from flows.resolve.hub_system import HUB_PREFIX
from flows.resolve.run import Needs, resolve_run
from flows.resolve.system import FoundSystem, find_system
from flows.store.keys import summary
from model.evaluation import cross_validation, saved
from model.evaluation.checksums import UNFINISHED_FILE, write_checksums
from model.evaluation.loading import fitted_scorer, require_learned
from model.evaluation.registry import MODEL_INPUTS, SystemConfig
from model.pretrained.hub import HubModel, hub_models
from model.user_code.copies import read_code_copy, transfer
from model.user_code.reads import recording


def export_system(request: Request, name: str, target: str, run: str | None, log: Log) -> None:
    """Exports the named system to the target, which must be a new or empty folder."""
    require_empty(target, UNFINISHED_FILE)
    if name.startswith(HUB_PREFIX):
        raise InputError(
            f"{name} cannot be exported directly. "
            "Set it as lm.model or nli.model, and export pretrained-lm or entailment."
        )
    resolved = resolve_run(request, run, Needs(systems=[name], prefers_evaluation=True), log)
    exported = find_system(resolved, name, log, with_evaluation=True)
    config = exported.config({"device": "cpu"}, trust_code=True)
    if texts := [name for name in config.inputs if role_of(name) not in ("fit", *MODEL_INPUTS)]:
        raise InputError(
            f"{name} cannot be exported, because it reads the {texts[0]} while scoring. "
            "Make it a Learner, so that what it learns is saved."
        )
    if "fit" in config.inputs:
        require_learned(config.inputs["fit"])
    if not config.user_files:
        fitted_scorer(config)  # Load the system now, so that a broken one fails before it is shared.
    if not exported.has_accuracy:
        log(
            "The model card will have no accuracy. "
            f"To add it, first run `storycloze run {exported.evaluation.name}` with these options."
        )
    with output_folder(target, UNFINISHED_FILE) as folder:
        _write_folder(exported, request, config, folder)
        for remark in _remarks(config, folder):
            log(remark)


def _write_folder(exported: FoundSystem, request: Request, config: SystemConfig, folder: Path) -> None:
    if config.system.scorer == "pretrained-lm" and "tune" in config.inputs:
        from model.pretrained.export import save_tuned_lm  # Imported late, because it needs the `lm` extra.

        pretrained_models = [_describe(model, copy_path="") for model in hub_models(config.settings)]
        config = save_tuned_lm(config, folder)
    else:
        pretrained_models = [_copy_hub_model(model, folder) for model in hub_models(config.settings)]
    if "tagger" in config.settings:
        pretrained_models.append(_copy_tagger(config.settings["tagger"]["model"], folder))
    copied_model_settings = {
        model.section: config.settings[model.section] | {"model": saved.HERE + model.path}
        for model in pretrained_models
        if model.path
    }
    if "fit" in config.inputs:
        for name in (saved.VALUES_FILE, saved.ARRAYS_FILE, *cross_validation.FILES):
            if files.exists(url := f"{config.inputs['fit']}/{name}"):
                (folder / name).write_bytes(files.read_bytes(url))
    _copy_scorer(exported, config, str(folder))
    saved.save_system(
        str(folder), replace(config, settings=config.settings | copied_model_settings), self_contained=True
    )
    write_checksums(str(folder))  # Before writing the model card, so that the user can edit the card freely.
    (folder / CARD_FILE).write_text(
        model_card(exported, request, pretrained_models, has_code=bool(config.user_files)), "utf-8"
    )


def _copy_scorer(exported: FoundSystem, config: SystemConfig, folder: str) -> None:
    """Copies the stored code of a user's scorer. If none was stored, runs the scorer to find the files to copy."""
    if exported.code_folder and (copy := read_code_copy(exported.code_folder)):
        transfer(copy, exported.code_folder, folder, self_contained=True)
    elif config.system.has_user_scorer:
        with recording(Job("", inputs=config.inputs, user_files=config.user_files)):
            fitted_scorer(config).save_code(folder, has_scored=False)
        if copy := read_code_copy(folder):
            transfer(copy, folder, folder, self_contained=True)


def _remarks(config: SystemConfig, folder: Path) -> Iterator[str]:
    """Yields notes on which of the user's files and secrets the folder includes or omits."""
    if variables := variables_in(storable_options(config.system.name, config.system.options)):
        yield f"Secrets are not exported. To load the folder, set {' and '.join(variables)} in the environment."
    copies = filter(None, (read_code_copy(str(path)) for path in [folder, *folder.glob("inputs/*")]))
    data = [file for copy in copies for file in copy.data]
    if copied := [file.place for file in data if not file.is_secret]:
        yield f"The folder has a copy of the files that the system's code reads: {summary(copied, ', ')}."
    if secret := [files.name_of(file.place) for file in data if file.is_secret]:
        yield (
            f"These files look like credentials, so they are not exported, and will be read from the current folder: "
            f"{', '.join(secret)}. To export one, list it in systems.{config.system.name}.files."
        )


def _copy_hub_model(model: HubModel, folder: Path) -> PretrainedModel:
    copy_path = f"models/{model.section}/{model.short_name}"
    (folder / copy_path).mkdir(parents=True)
    for path in model.files():
        shutil.copyfile(path, folder / copy_path / path.name)
    return _describe(model, copy_path)


def _describe(model: HubModel, copy_path: str) -> PretrainedModel:
    name = model.short_name if model.is_folder else model.repository
    commit = "" if model.is_folder else model.commit()
    return PretrainedModel(model.section, copy_path, name, commit, model.licence(), model.is_contaminated())


def _copy_tagger(name: str, folder: Path) -> PretrainedModel:
    import spacy

    tagger = spacy.load(name)
    copy_path = "models/tagger"
    shutil.copytree(str(tagger.path), folder / copy_path)
    meta = tagger.meta
    return PretrainedModel(
        "tagger", copy_path, f"{meta['lang']}_{meta['name']}", meta["version"], meta.get("license", "")
    )
