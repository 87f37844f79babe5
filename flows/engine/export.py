"""`storycloze export`: a system with all that it reads, in one folder that needs no store and no network."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from common import files
from common.errors import InputError
from common.redaction import has_redactions, redacted
from flows.config.request import Request
from flows.engine.card import CARD_FILE, PretrainedModel, model_card
from flows.engine.data_files import OPTION, data_files
from flows.engine.find_system import FoundSystem, find_system
from flows.engine.output_folder import output_folder, require_empty
from model.evaluation import cross_validation, saved
from model.evaluation.checksums import UNFINISHED_FILE, write_checksums
from model.evaluation.loading import fitted_scorer, require_learned
from model.evaluation.registry import SystemConfig, SystemSpec
from model.pretrained.hub import HubModel, hub_models


def export_system(request: Request, name: str, target: str, run: str | None, log: Callable[[str], None]) -> None:
    require_empty(target, UNFINISHED_FILE)
    found = find_system(request, name, run, log, with_evaluation=True)
    config = found.config({"device": "cpu"}, trust_code=True)  # A user's code is copied, and not run.
    if texts := [role for role in config.inputs if role not in ("fit", *saved.MODEL_INPUTS)]:
        raise InputError(f"{name} reads the {texts[0]} as it scores, and those are not exported. Make it a Learner.")
    if "fit" in config.inputs:
        require_learned(config.inputs["fit"])
    if not config.user_files:
        fitted_scorer(config)  # What cannot be loaded is refused now, and not by whoever gets the folder.
    if not found.has_figures:
        log(f"Its card has no figures: run `storycloze run {found.evaluation.name}` with these options first.")
    if has_redactions(redacted(config.system.options)):
        log("The credentials in its options are not exported. Have the scorer read them from the environment.")
    if copied := _data_file_names(found):
        log(f"The folder has a copy of its data files: {', '.join(copied)}.")
    with output_folder(target, UNFINISHED_FILE) as folder:
        _write(found, request, config, folder)


def _write(found: FoundSystem, request: Request, config: SystemConfig, folder: Path) -> None:
    bases = [_copy_hub_model(model, folder) for model in hub_models(config.settings)]
    if "tagger" in config.settings:
        bases.append(_copy_tagger(config.settings["tagger"]["model"], folder))
    own_copies = {base.section: config.settings[base.section] | {"model": saved.HERE + base.place} for base in bases}
    if "fit" in config.inputs:
        for name in (saved.VALUES_FILE, saved.ARRAYS_FILE, *cross_validation.FILES):
            if files.exists(url := f"{config.inputs['fit']}/{name}"):
                (folder / name).write_bytes(files.read_bytes(url))
    system = _with_own_data_files(found, config.system, folder)
    saved.save_system(str(folder), replace(config, system=system, settings=config.settings | own_copies))
    write_checksums(str(folder))  # The card is left out, since its owner may add to it.
    (folder / CARD_FILE).write_text(model_card(found, request, bases, has_code=bool(config.user_files)), "utf-8")


def _data_file_names(found: FoundSystem) -> list[str]:
    return list(found.results.manifest.data_files if found.results else data_files(found.evaluation))


def _with_own_data_files(found: FoundSystem, system: SystemSpec, folder: Path) -> SystemSpec:
    """Copies a scorer's data files, and gives the system with options that name the copies."""
    paths, options = data_files(found.evaluation), dict(system.options)
    for name in _data_file_names(found):
        place, source = name, f"{found.results.url}/{name}" if found.results else paths[name]
        if name.startswith(OPTION):
            place, source = f"{name}/{files.name_of(paths[name])}", paths[name]
            options[name.removeprefix(OPTION)] = saved.HERE + place
        files.write_bytes(str(folder / place), files.read_bytes(source))
    return replace(system, options=options)


def _copy_hub_model(model: HubModel, folder: Path) -> PretrainedModel:
    place = f"models/{model.section}/{model.short_name}"
    (folder / place).mkdir(parents=True)
    for path in model.files():
        shutil.copyfile(path, folder / place / path.name)
    if model.is_folder:
        return PretrainedModel(model.section, place, model.short_name, "", model.licence(), model.is_contaminated())
    return PretrainedModel(
        model.section, place, model.repository, model.commit(), model.licence(), model.is_contaminated()
    )


def _copy_tagger(name: str, folder: Path) -> PretrainedModel:
    import spacy

    tagger, place = spacy.load(name), "models/tagger"
    shutil.copytree(str(tagger.path), folder / place)
    meta = tagger.meta
    return PretrainedModel("tagger", place, f"{meta['lang']}_{meta['name']}", meta["version"], meta.get("license", ""))
