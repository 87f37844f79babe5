"""Converts what earlier releases stored, so that other code sees only the current formats.

Stored files are never rewritten: each `upgrade_*` function converts a file's content as it is read. A release is named
after its commit. The first release is 04cec82.
"""

import json
import re
import shlex
from collections.abc import Container, Iterator, Mapping
from itertools import product, takewhile
from pathlib import Path
from statistics import fmean
from typing import Any

import pyarrow as pa

from common import files
from common.errors import InputError, check_version
from common.job import FILE_NAMES, UNKNOWN_FILE
from common.options import map_options, reference_for
from common.redaction import MASK
from common.user_code import MODULES, file_of, without_folder

Json = dict[str, Any]
MANIFEST_VERSION = 2
RUN_VERSION = SYSTEM_VERSION = 3
# The outcome of a run of 04cec82, which recorded that a run had ended but not how.
UNRECORDED_OUTCOME = "ended"
# Where a model folder kept its copy of a user's code before `code.json` and `code/`.
OLD_USER_CODE = ("network.py", "scorer.py", "modules/*.py")

# Format version 1 stored a built-in scorer under its module's path, and had aliases for two corpus weights.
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
_ADDED_SINCE_04CEC82 = {
    "network.options",
    "network.residual",
    "network.bag_of_words",
    *(
        f"{section}.{name}"
        for section in ("pretrain", "finetune", "tune")
        for name in ("data_fraction", "max_epochs", "min_context")
    ),
    "tune.heldout_pairs",
}
# The cache keys of 04cec82 included `accumulation`. `guess_training_recipes` tries every value up to this one.
_MAX_GUESSED_ACCUMULATION = 64

# Hashes of released source files whose output can be wrong. They are compared with the hashes in stored manifests,
# so they must stay as those releases computed them.
_MISSCALED_LOSSES = {
    "model/networks/discriminators.py": ("785d90dddf2de239",),
    "model/networks/dssm.py": ("11e30e9dc2107d81",),
}
_EARLIER_FINGERPRINTS = {
    "pipelines/pairs/fingerprints.py": ("042b3de861f7240c", "eec644879c1c76b7"),
    "pipelines/pairs/leaks.py": ("68ab0524eef030df",),
}
_GUESSED_DATA_FILES = {"common/user_code.py": ("c724356614d92f64", "4ae87e216a76d733")}
# Maps a stage's role (the first word of its name) to faulty code. `adopt` never reuses the output of that code.
FAULTY_CODE: dict[str, Mapping[str, tuple[str, ...]]] = {
    "pretrain": _MISSCALED_LOSSES,
    "finetune": _MISSCALED_LOSSES,
    # These versions did not fill a story's blank with the endings. The earliest version also mistook a question, or a
    # lead-in (the start of the sentence that the endings finish), for a story sentence.
    "cloze": _EARLIER_FINGERPRINTS,
    # These versions reported an overlap for prompt text that all cases share, such as "Choose the best ending."
    "overlap": _EARLIER_FINGERPRINTS,
    # These versions missed files that a user's scorer read, and missed altered copies of the training cases.
    "fit": _GUESSED_DATA_FILES,
    # These versions had the faults listed for "fit". They also let a case keep its own story in the shuffled-context
    # control, and did not count overlaps. The earliest version broke ties by spelling.
    "evaluate": {**_GUESSED_DATA_FILES, "model/evaluation/results.py": ("69865856d0f9c37e", "d0bd16dbbfef32fa")},
}


def upgrade_manifest(stored: Json, url: str) -> Json:
    check_version(stored["format_version"], MANIFEST_VERSION, url)
    if stored["format_version"] == 1:
        settings = upgrade_settings(stored["settings"])
        if "run" not in stored:  # In 04cec82, `evaluate.explained` had another default. It affects no score.
            settings.pop("evaluate.explained", None)
        return stored | {"settings": settings}
    return stored


def upgrade_run(stored: Json, url: str) -> Json:
    check_version(stored["format_version"], RUN_VERSION, url)
    if stored["format_version"] == 1:
        # 04cec82 recorded no command, preset, settings or outcome.
        last_stage = next(reversed(stored.get("artifacts", {})), "no stage")
        unknown = {
            "command_line": f"(not recorded; up to {last_stage})",
            "outcome": UNRECORDED_OUTCOME if stored["ended"] else "",
        }
        renamed = {"changed": upgrade_settings(stored.get("changed", {})), "external": stored.get("borrowed", {})}
        stored = unknown | stored | renamed
    if stored["format_version"] < 3:
        changed = dict(stored["changed"])
        for key, value in stored["changed"].items():
            if options := re.fullmatch(r"systems\.([^.]+)\.options", key):
                changed[key] = _with_env_references(options[1], value)
        stored = stored | {"changed": changed, "sample": _was_on_sample(stored), "in_sweep": _was_in_sweep(stored)}
        stored |= _parse_command_line(stored["command_line"])
    return stored


def is_first_release_run(preset: str) -> bool:
    """Returns whether a run is from 04cec82, given the value of `--preset` in the run's record.

    That release did not record a run's options, and its manifests do not name the run that wrote them.
    """
    return not preset


def _parse_command_line(command_line: str) -> Json:
    """Parses a run's stages, store and compute settings. Before version 3, only its command line recorded them."""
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
    has_user_files = any(re.fullmatch(r"data\.(?!vectors).+|(corpora|sets)\..+\.path", key) for key in run["changed"])
    is_default = bool(run.get("preset")) and not (run.get("data") or run["external"] or has_user_files)
    return is_default or "--data builtin:sample" in run["command_line"]


def _was_in_sweep(run: Json) -> bool:
    """Recognizes a sweep's run by its name, which either listed the swept values or was `sweep-NUMBER`."""
    return bool(re.search(r"(^|,)\w+(\.[\w-]+)+=|^sweep-\d+$", run.get("given_name", "")))


def _with_env_references(system: str, options: Json) -> Json:
    """Replaces each masked option with an `env:NAME` reference. Before version 3, secrets were stored as a mask."""
    return map_options(options, lambda name, value: reference_for(system, name) if MASK in str(value) else value)


def upgrade_system(stored: Json, url: str) -> Json:
    check_version(stored["format_version"], SYSTEM_VERSION, url)
    if stored["format_version"] == 1:
        settings = dict(stored["settings"])
        stored = stored | {"system": upgrade_settings(settings.pop("system")), "settings": settings}
    if stored["format_version"] < 3:
        system = stored["system"]
        stored = stored | {
            "system": system | {"options": _with_env_references(system["name"], system.get("options", {}))}
        }
    return stored


def upgrade_code_copy(folder: str) -> Json | None:
    """Returns the equivalent of `code.json` for a folder that keeps a user's code in the layout `OLD_USER_CODE`."""
    names = list(files.listing(folder))
    manifest = files.read_json(f"{folder}/manifest.json") if "manifest.json" in names else {}
    if "network.py" in names:
        code_file = "network.py"
        class_name = files.read_json(f"{folder}/config.json")["network"]["architecture"]
    elif "scorer.py" in names and manifest:
        code_file = "scorer.py"
        class_name = manifest["settings"]["system.scorer"]
    elif "scorer.py" in names and "system.json" in names:
        code_file = "scorer.py"
        class_name = files.read_json(f"{folder}/system.json")["system"]["scorer"]
    else:
        return None
    code = {file_of(without_folder(class_name)): code_file}
    code |= {name: name for name in names if name.startswith(MODULES) and name.endswith(".py")}
    if not manifest:  # An export did not record which of its files were the scorer's data.
        others = [name for name in names if name not in code.values()] if code_file == "scorer.py" else []
        return {"code": code, "data": [{"place": name, "digest": ""} for name in others]}
    data = []
    options = {}
    for name, digest in manifest.get("data_files", {}).items():
        if name.startswith("options."):  # If an option named a file, the store kept no copy of that file.
            option = name.removeprefix("options.")
            source = manifest["settings"]["system.options"][option]
            options[option] = f"{name}/{files.name_of(source)}"
            data.append({"place": options[option], "digest": digest, "source": source})
        else:
            data.append({"place": name, "digest": digest})
    return {"code": code, "data": data, "options": options}


def without_docstring_digests(code: Mapping[str, str]) -> dict[str, str]:
    """Returns the hashes of a user's files in the older form, which ignored docstrings."""
    return {name: digest.partition("+")[0] for name, digest in code.items()}


def comparable_code(old_code: Mapping[str, str], code: dict[str, str]) -> dict[str, str]:
    """Returns the current code digests in the form that the release which recorded `old_code` used."""
    ignored_docstrings = _has_listed_digest(old_code, _GUESSED_DATA_FILES)
    return without_docstring_digests(code) if ignored_docstrings else code


def comparable_inputs(role: str, old_code: Mapping[str, str], old_inputs: Json, inputs: Json) -> Json:
    """Returns an old artifact's input hashes, adjusted so that a change in the fingerprints' format is ignored.

    This is safe because `adopt` then searches the old training text for the current held-out cases.
    """
    if not may_have_leaks(role, old_code):
        return old_inputs
    fingerprints = "cloze/fingerprints.txt"
    return old_inputs | {fingerprints: inputs[fingerprints]}


def upgrade_recipe(stored: Json) -> Json:
    """Converts the recipe (settings, inputs, code and library versions) that an unfinished training run stored."""
    return stored | {"settings": upgrade_settings(stored["settings"])}


def upgrade_checkpoint_state(stored: Json) -> Json:
    """Adds the entries that an older checkpoint lacks. Its tokens and seconds are unknown, so it has no totals."""
    return {"data_fraction": 1.0, "totals": {}, "warned_of_overfitting": False} | stored


def upgrade_settings(stored: Json) -> Json:
    """Returns settings under their current keys. Current settings are returned unchanged."""
    upgraded = {}
    for key, value in stored.items():
        # A report's keys had the field first: `about.NAME` becomes `systems.NAME.about`.
        key = re.sub(r"^(about|published|left_out)\.(.+)", r"systems.\2.\1", current_key(key))
        upgraded[key] = _V1_SCORERS.get(value, value) if key.rpartition(".")[2] == "scorer" else value
    return upgraded


def current_key(key: str) -> str:
    """Returns a setting's current name. Also accepts a per-system override, `systems.NAME.set.KEY`."""
    system, separator, name = key.rpartition(".set.")
    return system + separator + _V1_KEYS.get(name, name)


def upgrade_predictions(table: pa.Table) -> pa.Table:
    """Adds the columns that older predictions lack. 04cec82 had `score_1` and `score_2` in place of `scores`."""
    if "in_training_text" not in table.column_names:
        table = table.append_column("in_training_text", pa.nulls(len(table), pa.bool_()))
    if "scores" in table.column_names:
        return table
    pairs = zip(table["score_1"].to_pylist(), table["score_2"].to_pylist(), strict=True)
    return table.append_column("scores", pa.array(map(list, pairs), pa.list_(pa.float64())))


def without_old_score_columns(header: list[str], score_columns: list[int]) -> list[int]:
    """Returns the indices of the score columns to read, given the indices of all numbered score columns.

    Older `predictions.parquet` files have `score_1` and `score_2` beside the list of all scores. If the header has
    the items of such a list (`scores[0]`, `scores[1]` and so on), only those items are read.
    """
    return [index for index in score_columns if "[" in header[index]] or score_columns


def upgrade_segment(row: Json) -> Json:
    """Adds the columns that a row of a `segment` shard lacked in 04cec82: the document's name and source file."""
    return {"name": None, "file_number": UNKNOWN_FILE, "member": ""} | row


def upgrade_details(stored: Json, main_set: str) -> Json:
    """Returns an evaluation's details with `explained_sets`, in which each ending has a row for each word.

    04cec82 stored explanations only for the main set. Releases up to 149995e stored a row for each token.
    """
    by_set = stored.get("explained_sets", {main_set: stored.get("explained")})
    by_word = {name: [list(map(_word_rows, endings)) for endings in cases or []] for name, cases in by_set.items()}
    return stored | {"explained_sets": by_word}


def _word_rows(rows: list[list[Any]]) -> list[list[Any]]:
    """Merges the rows of tokens into rows of words. A row is [text, weight, gain, attention on each sentence]."""
    if rows[-1][0] != "</s>":
        return rows
    # SentencePiece starts a word's first token with this character.
    word_start = "▁"
    has_subwords = any(text.startswith(word_start) for text, *_ in rows)
    words: list[list[list[Any]]] = []
    for row in rows:
        if not words or not has_subwords or row[0].startswith((word_start, "</s>")):
            words.append([])
        words[-1].append(row)
    merged = []
    for tokens in words:
        texts, weights, gains, *attention = zip(*tokens, strict=True)
        text = "".join(texts).removeprefix(word_start).replace("</s>", "(end)")
        merged.append([text, *(round(number, 2) for number in (fmean(weights), sum(gains), *map(fmean, attention)))])
    return merged


def has_faulty_code(role: str, code: Mapping[str, str]) -> bool:
    return _has_listed_digest(code, FAULTY_CODE.get(role, {}))


def may_have_leaks(role: str, code: Mapping[str, str]) -> bool:
    """Returns whether this training text was built by older code, which failed to remove some held-out cases."""
    return role in ("pairs", "stories") and _has_listed_digest(code, _EARLIER_FINGERPRINTS)


def has_sentence_hashes(fingerprints: str) -> bool:
    """Returns whether a `fingerprints.txt` has version 1's hashes of sentences, and not the cases' words."""
    return bool(fingerprints) and not fingerprints.startswith("[")


def lacks_file_names(role: str, outputs: Container[str]) -> bool:
    """Returns whether this is a `pairs` artifact from before the names of the corpus files were recorded."""
    return role == "pairs" and FILE_NAMES not in outputs


def segment_lacks_file_names(folder: str) -> bool:
    """Returns whether the `segment` artifact in this folder is from before the corpus's file names were recorded."""
    return not files.exists(f"{folder}/{FILE_NAMES}")


def lacks_fit_stage(evaluation_inputs: Mapping[str, object]) -> bool:
    """Returns whether an evaluation is from 04cec82, which fitted a system within that stage and saved no model."""
    return "fit" not in evaluation_inputs


def lacks_fitted_cases(folder: str) -> bool:
    """Returns whether a supervised system's folder is from before the cases that it was fitted on were recorded."""
    return not files.exists(f"{folder}/fitted-cases.json")


def reject_unsaved_fit(folder: str) -> None:
    """Raises if the folder has a fitted system's cross-validated scores, but not the system.

    Earlier releases could fit a scorer that was not a `Learner`, and then stored only these scores.
    """
    if files.exists(f"{folder}/cross-validation.json") and not files.exists(f"{folder}/system.json"):
        raise InputError(
            f"{folder} does not hold what its system learned. "
            "Make the scorer a subclass of Learner: see docs/your-own.md."
        )


def _has_listed_digest(code: Mapping[str, str], digests: Mapping[str, tuple[str, ...]]) -> bool:
    return any(code.get(file) in known for file, known in digests.items())


def guess_training_recipes(role: str, settings: Json, libraries: Mapping[str, str]) -> Iterator[Json]:
    """Yields guesses at the settings, code and libraries that 04cec82 would have recorded for this training stage.

    That release did not store these beside a checkpoint. A guess is right if its cache key is in the folder's name.
    """
    release = json.loads(Path(__file__).with_name("recipes-04cec82.json").read_text())
    shared_code = release["code"].pop("training")
    settings = {key: value for key, value in settings.items() if key not in _ADDED_SINCE_04CEC82}
    for old, new in _V1_KEYS.items():
        if new in settings:
            settings[old] = settings.pop(new)
    versions = [{version, *release["libraries"].get(name, [])} for name, version in libraries.items()]
    accumulations = range(1, _MAX_GUESSED_ACCUMULATION + 1)
    for accumulation, network_code, *chosen in product(accumulations, release["code"].values(), *versions):
        yield {
            "settings": settings | {f"{role}.accumulation": accumulation},
            "code": shared_code | network_code,
            "libraries": dict(zip(libraries, chosen, strict=True)),
        }
