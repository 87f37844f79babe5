"""Converts what earlier releases stored, so that other code sees only today's formats.

Stored files are never rewritten: each `upgrade_*` function converts one as it is read.
"""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from itertools import product, takewhile
from pathlib import Path
from typing import Any

import pyarrow as pa

from common import files
from common.errors import check_version
from common.options import map_options, reference_for
from common.redaction import MASK
from common.user_code import MODULES, file_of, without_folder

Json = dict[str, Any]
MANIFEST_VERSION = 2
RUN_VERSION = SYSTEM_VERSION = 3

# Version 1 stored a built-in scorer under its module's path, and had second names for two corpus weights.
_V1_SCORERS = {
    "model.baselines.cai.Cai": "cai",
    "model.baselines.chaturvedi.Chaturvedi": "chaturvedi",
    "model.baselines.cnn.Cnn": "cnn",
    "model.baselines.embeddings.MeanEmbedding": "mean-embedding",
    "model.baselines.embeddings.WordSimilarity": "word-similarity",
    "model.baselines.events.NarrativeChains": "narrative-chains",
    "model.baselines.first.First": "first",
    "model.baselines.lin.Lin": "lin",
    "model.baselines.logistic.BagOfWords": "bag-of-words",
    "model.baselines.mihaylov.Mihaylov": "mihaylov",
    "model.baselines.srinivasan.Srinivasan": "srinivasan",
    "model.baselines.style.Style": "uw-style",
    "model.baselines.uw.Combined": "uw",
    "model.baselines.uw.LanguageModelFeatures": "uw-lm",
    "model.evaluation.neural.Neural": "neural",
    "model.pretrained.entailment.Entailment": "entailment",
    "model.pretrained.new_head.TunedEntailment": "tuned-entailment",
    "model.pretrained.system.PretrainedLm": "pretrained-lm",
}
_V1_KEYS = {"pretrain.wikipedia_weight": "corpora.wikipedia.weight", "pretrain.books_weight": "corpora.books.weight"}
_V2_FLAGS = "--data --preset --config --set --store --runner --force --use --image --name --sweep".split()
_ADDED_SINCE_04CEC82 = {"network.options", "network.residual", "network.bag_of_words"}

# The digests of released code whose output can be wrong, by file.
_MISSCALED_LOSSES = {
    "model/networks/discriminators.py": ("785d90dddf2de239",),
    "model/networks/dssm.py": ("11e30e9dc2107d81",),
}
_EARLIER_FINGERPRINTS = {
    "pipelines/pairs/fingerprints.py": ("042b3de861f7240c", "eec644879c1c76b7"),
    "pipelines/pairs/leaks.py": ("68ab0524eef030df",),
}
_GUESSED_DATA_FILES = {"common/user_code.py": ("c724356614d92f64", "4ae87e216a76d733")}
# By a stage's role. No such output is adopted.
FAULTY_CODE: dict[str, Mapping[str, tuple[str, ...]]] = {
    "pretrain": _MISSCALED_LOSSES,
    "finetune": _MISSCALED_LOSSES,
    # These left a blank unfilled. The earliest also took a lead-in or a question for a sentence of the story.
    "cloze": _EARLIER_FINGERPRINTS,
    # This took an instruction that all cases share for an overlap.
    "overlap": _EARLIER_FINGERPRINTS,
    # These missed files that a user's scorer read, and altered copies of fitted cases.
    "fit": _GUESSED_DATA_FILES,
    # These also left cases their own story in the shuffled-context control, and counted no overlap.
    # The earliest broke ties by spelling.
    "evaluate": {**_GUESSED_DATA_FILES, "model/evaluation/results.py": ("69865856d0f9c37e", "d0bd16dbbfef32fa")},
}


def upgrade_manifest(stored: Json, url: str) -> Json:
    check_version(stored["format_version"], MANIFEST_VERSION, url)
    if stored["format_version"] == 1:
        settings = upgrade_settings(stored["settings"])
        if "run" not in stored:  # 04cec82 had another default, which changes no score.
            settings.pop("evaluate.explained", None)
        return stored | {"settings": settings}
    return stored


def upgrade_run(stored: Json, url: str) -> Json:
    check_version(stored["format_version"], RUN_VERSION, url)
    if stored["format_version"] == 1:
        # 04cec82 recorded no command, preset, settings or outcome.
        last_stage = next(reversed(stored.get("artifacts", {})), "no stage")
        unknown = {"command_line": f"(not recorded; up to {last_stage})", "outcome": "ended" if stored["ended"] else ""}
        renamed = {"changed": upgrade_settings(stored.get("changed", {})), "external": stored.get("borrowed", {})}
        stored = unknown | stored | renamed
    if stored["format_version"] < 3:
        changed = {
            key: _unmasked(options[1], value) if (options := re.fullmatch(r"systems\.([^.]+)\.options", key)) else value
            for key, value in stored["changed"].items()
        }
        stored = stored | {"changed": changed, "sample": _was_on_sample(stored), "in_sweep": _was_in_sweep(stored)}
        stored |= _options_in(stored["command_line"])
    return stored


def _options_in(command_line: str) -> Json:
    """Before version 3, only the command line held a run's stages, its store, and where its work ran."""
    if not command_line.startswith("storycloze "):
        return {}
    words = shlex.split(command_line)[2:]
    stages = list(takewhile(lambda word: not word.startswith("-"), words))
    words = [word for word in words[len(stages) :] if word != "--only"]
    store = "artifacts"
    compute: Json = {}
    while words and words[0] in _V2_FLAGS:
        flag, value, *words = words
        key, _, text = map(str.strip, value.partition("="))
        if flag == "--store":
            store = value
        elif flag == "--runner":
            compute["beam.runner"] = value
        elif flag == "--image":
            compute["compute.image"] = value
        elif flag == "--set" and key.startswith(("compute.", "beam.")):
            compute[key] = text
    if words:  # The rest was passed on to Beam.
        compute["beam.options"] = words
    return {"stages": stages, "given_store": store, "compute": compute}


def _was_on_sample(run: Json) -> bool:
    has_own_files = any(re.fullmatch(r"data\.(?!vectors).+|(corpora|sets)\..+\.path", key) for key in run["changed"])
    is_default = bool(run.get("preset")) and not (run.get("data") or run["external"] or has_own_files)
    return is_default or "--data builtin:sample" in run["command_line"]


def _was_in_sweep(run: Json) -> bool:
    """A sweep named each run for its values, or else numbered it."""
    return bool(re.search(r"(^|,)\w+(\.[\w-]+)+=|^sweep-\d+$", run.get("given_name", "")))


def _unmasked(system: str, options: Json) -> Json:
    """Before version 3, an option that seemed secret was stored as a mask. It now comes from the environment."""
    return map_options(options, lambda name, value: reference_for(system, name) if MASK in str(value) else value)


def upgrade_system(stored: Json, url: str) -> Json:
    check_version(stored["format_version"], SYSTEM_VERSION, url)
    if stored["format_version"] == 1:
        settings = dict(stored["settings"])
        stored = stored | {"system": upgrade_settings(settings.pop("system")), "settings": settings}
    if stored["format_version"] < 3:
        system = stored["system"]
        stored = stored | {"system": system | {"options": _unmasked(system["name"], system.get("options", {}))}}
    return stored


def upgrade_code_copy(folder: str) -> Json | None:
    """Returns a `code.json` for a folder that has a user's code as `scorer.py` or `network.py`, and as `modules/`."""
    names = list(files.listing(folder))
    manifest = files.read_json(f"{folder}/manifest.json") if "manifest.json" in names else {}
    if "network.py" in names:
        place, class_name = "network.py", files.read_json(f"{folder}/config.json")["network"]["architecture"]
    elif "scorer.py" in names and manifest:
        place, class_name = "scorer.py", manifest["settings"]["system.scorer"]
    elif "scorer.py" in names and "system.json" in names:
        place, class_name = "scorer.py", files.read_json(f"{folder}/system.json")["system"]["scorer"]
    else:
        return None
    code = {file_of(without_folder(class_name)): place}
    code |= {name: name for name in names if name.startswith(MODULES) and name.endswith(".py")}
    if not manifest:  # An export did not say which of its files were the scorer's data.
        others = [name for name in names if name not in code.values()] if place == "scorer.py" else []
        return {"code": code, "data": [{"place": name, "digest": ""} for name in others]}
    data, options = [], {}
    for name, digest in manifest.get("data_files", {}).items():
        if name.startswith("options."):  # A store had no copy of the file that an option named.
            option = name.removeprefix("options.")
            source = manifest["settings"]["system.options"][option]
            options[option] = f"{name}/{files.name_of(source)}"
            data.append({"place": options[option], "digest": digest, "source": source})
        else:
            data.append({"place": name, "digest": digest})
    return {"code": code, "data": data, "options": options}


def without_docstring_digests(code: Mapping[str, str]) -> dict[str, str]:
    """Returns the digests of a user's files as they were before their docstrings counted."""
    return {name: digest.partition("+")[0] for name, digest in code.items()}


def ignored_docstrings(code: Mapping[str, str]) -> bool:
    """Returns whether a recipe is from before a user's docstrings and data files were followed."""
    return _has_any(code, _GUESSED_DATA_FILES)


def upgrade_settings(stored: Json) -> Json:
    """Returns settings under today's keys. Today's settings are returned unchanged."""
    upgraded = {}
    for key, value in stored.items():
        key = re.sub(r"^(about|published|left_out)\.(.+)", r"systems.\2.\1", current_key(key))  # A report's.
        upgraded[key] = _V1_SCORERS.get(value, value) if key.rpartition(".")[2] == "scorer" else value
    return upgraded


def current_key(key: str) -> str:
    """Returns today's name of a setting, which may be one of a system's overrides."""
    system, separator, name = key.rpartition(".set.")
    return system + separator + _V1_KEYS.get(name, name)


def upgrade_predictions(table: pa.Table) -> pa.Table:
    """Adds `in_training_text`, and for 04cec82, which had a column for each of two endings, also `scores`."""
    if "in_training_text" not in table.column_names:
        table = table.append_column("in_training_text", pa.nulls(len(table), pa.bool_()))
    if "scores" in table.column_names:
        return table
    pairs = zip(table["score_1"].to_pylist(), table["score_2"].to_pylist(), strict=True)
    return table.append_column("scores", pa.array(map(list, pairs), pa.list_(pa.float64())))


def upgrade_details(stored: Json, main_set: str) -> Json:
    """Adds `explained_sets` to the details of 04cec82, which explained only the main set."""
    return {"explained_sets": {main_set: stored.get("explained")}} | stored


def has_faulty_code(role: str, code: Mapping[str, str]) -> bool:
    return _has_any(code, FAULTY_CODE.get(role, {}))


def may_have_leaks(role: str, code: Mapping[str, str]) -> bool:
    """Returns whether training text was searched for held-out cases by an earlier rule."""
    return role in ("pairs", "stories") and _has_any(code, _EARLIER_FINGERPRINTS)


def has_sentence_hashes(fingerprints: str) -> bool:
    """Returns whether a `fingerprints.txt` has version 1's hashes of sentences, and not the cases' words."""
    return bool(fingerprints) and not fingerprints.startswith("[")


def lacks_fit_stage(evaluation_inputs: Mapping[str, object]) -> bool:
    """Returns whether a fitted system's evaluation is from 04cec82, which fitted it there and stored no model."""
    return "fit" not in evaluation_inputs


def _has_any(code: Mapping[str, str], digests: Mapping[str, tuple[str, ...]]) -> bool:
    return any(code.get(file) in known for file, known in digests.items())


def guess_training_recipes(role: str, settings: Json, libraries: Mapping[str, str]) -> Iterator[Json]:
    """Yields the settings, code and libraries that the same training may have had in 04cec82.

    That release stored no recipe beside a checkpoint. A guess is right if it gives the key in the folder's name.
    """
    release = json.loads(Path(__file__).with_name("recipes-04cec82.json").read_text())
    shared_code = release["code"].pop("training")
    settings = {key: value for key, value in settings.items() if key not in _ADDED_SINCE_04CEC82}
    for old, new in _V1_KEYS.items():
        if new in settings:
            settings[old] = settings.pop(new)
    versions = [{version, *release["libraries"].get(name, [])} for name, version in libraries.items()]
    for accumulation, network_code, *chosen in product(range(1, 65), release["code"].values(), *versions):
        yield {
            "settings": settings | {f"{role}.accumulation": accumulation},
            "code": shared_code | network_code,
            "libraries": dict(zip(libraries, chosen, strict=True)),
        }
