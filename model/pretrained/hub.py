"""Finds a pretrained model's files: in a folder, or at one commit of the Hugging Face hub.

A model is named as a folder, as `owner/name` or as `owner/name@revision`. huggingface_hub is imported only if needed.
"""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from common.errors import InputError

# The settings sections that name a pretrained model: `lm.model`, `nli.model` and `encoder.model`.
HUB_SECTIONS = ("lm", "nli", "encoder")
# The default commit of each of these models. The documented results were measured with these commits.
PINNED = {
    "openai-community/gpt2": "607a30d783dfa663caf39e06633721c8d4cfcd7e",
    "HuggingFaceTB/SmolLM2-360M": "f8027fd0eaeea54caa13c31d31b9fdc459c38b49",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "cross-encoder/nli-deberta-v3-base": "6c749ce3425cd33b46d187e45b92bbf96ee12ec7",
    "cross-encoder/nli-deberta-v3-large": "bab4bc7178836f731dcfd18c06ca9def0a137712",
    "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli": "6f5cf0a2b59cabb106aca4c287eed12e357e90eb",
    "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli": "b3546ea6b0346eb6f8d5d68b13c7dc6d0376b3d7",
}
# Finds the ANLI dataset in a model's name or card. A model trained on ANLI is contaminated, because ANLI's third round
# took contexts from the Story Cloze Test (Nie et al. 2020, section 2.5).
_ANLI_PATTERN = re.compile(r"(?<![a-z])anli(?![a-z])", re.IGNORECASE)
CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
SHARD_INDEX_FILE = "model.safetensors.index.json"
# The files to download besides the weights: configuration, shard index, tokenizer, model card and licence. Pickles and
# code are left out.
SMALL_FILES = ["*.json", "*.txt", "*.model", "README.md", "LICENSE*"]
# The keys of config.json under which transformers, MLX and compressed-tensors describe quantised weights.
QUANTISATION_KEYS = ("quantization_config", "quantization", "compression_config")
TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class HubModel:
    """A pretrained model in a local folder or on the Hugging Face hub."""

    # The settings section whose `model` names this model. Empty if the model was named on the command line.
    section: str
    name: str

    @property
    def short_name(self) -> str:
        return os.path.basename(os.path.abspath(self.name if self.is_folder else self.repository))

    @property
    def is_folder(self) -> bool:
        return os.path.isdir(self.name)

    @property
    def repository(self) -> str:
        return self.name.partition("@")[0]

    @property
    def revision(self) -> str:
        return self.name.partition("@")[2] or PINNED.get(self.name, "main")

    def commit(self) -> str:
        """Returns the commit to use.

        For a branch such as `main`, this is the commit that is already cached, even if the branch has since moved. A
        model therefore never changes silently.
        """
        if self.revision == PINNED.get(self.repository):
            return self.revision
        return self._cached_commit() or self._download(self.revision, [CONFIG_FILE]).name

    def folder(self) -> Path:
        """Returns the model's local folder, after downloading the files that are needed to load the model."""
        if self.is_folder:
            return Path(self.name)
        self.config()  # This rejects a quantised model before its weights are downloaded.
        folder = self._download(self.commit(), [*SMALL_FILES, WEIGHTS_FILE])
        if missing := [name for name in self._weight_names(folder) if not (folder / name).exists()]:
            self._download(self.commit(), missing)
        return folder

    def config(self) -> dict[str, Any]:
        """Returns the model's config.json, without downloading the weights. A quantised model is rejected."""
        folder = Path(self.name) if self.is_folder else self._download(self.commit(), [CONFIG_FILE])
        if not (folder / CONFIG_FILE).is_file():
            raise self.rejection(
                f"it has no {CONFIG_FILE}. Use a complete transformers model, not an adapter or a GGUF file."
            )
        config = self._read_json(folder / CONFIG_FILE)
        if any(map(config.get, QUANTISATION_KEYS)):
            raise self.rejection(
                "it is quantised, and only unquantised weights are supported. Use the original, unquantised model."
            )
        return config

    def files(self) -> list[Path]:
        """Returns the files that are needed to load the model, with its card and licence."""
        folder = self.folder()
        weights = self._weight_names(folder)
        paths = (path for path in folder.iterdir() if path.name in weights or any(map(path.match, SMALL_FILES)))
        return sorted(path for path in paths if path.is_file())

    def rejection(self, reason: str) -> InputError:
        return InputError(f"{self._error_prefix}: {reason}")

    def _weight_names(self, folder: Path) -> list[str]:
        """Returns the weight files that transformers loads. A repository may also hold other copies of the weights."""
        is_sharded = (folder / SHARD_INDEX_FILE).is_file() and not (folder / WEIGHTS_FILE).is_file()
        name = self.config().get("transformers_weights") or (SHARD_INDEX_FILE if is_sharded else WEIGHTS_FILE)
        names = self._read_json(folder / name).get("weight_map", {}).values() if name.endswith(".json") else [name]
        return sorted({name for name in names if name.endswith(".safetensors")})

    def _read_json(self, path: Path) -> dict[str, Any]:
        with suppress(FileNotFoundError, ValueError):
            if isinstance(content := json.loads(path.read_bytes()), dict):
                return content
        raise self.rejection(f"its {path.name} is missing or is not a JSON object. Copy or download the model again.")

    def licence(self) -> str:
        """Returns the model card's licence. For a model trained on ANLI, adds that ANLI is for non-commercial use."""
        stated = str(self._card.get("license", ""))
        anli = "trained on ANLI, whose data is for non-commercial use" if self.is_contaminated() else ""
        return "; ".join(filter(None, [stated or "not stated", anli]))

    def is_contaminated(self) -> bool:
        """Returns whether the model's name or card says that it was trained on ANLI."""
        return bool(
            _ANLI_PATTERN.search(f"{self.short_name} {self._card.get('datasets')} {self._card.get('base_model')}")
        )

    def provenance(self) -> str:
        if self.is_contaminated():
            return (
                f"{self.short_name}, trained on text of this benchmark: the ANLI dataset includes Story Cloze stories"
            )
        return f"{self.short_name}, pretrained on web text"

    @cached_property
    def _card(self) -> dict[str, Any]:
        from huggingface_hub import metadata_load

        card = self.folder() / "README.md"
        return (metadata_load(card) or {}) if card.exists() else {}

    def skip_reason(self) -> str:
        """Returns why the model is unavailable, or "" if it is available.

        If the hub is unreachable, this check returns quickly, whereas a download would retry for half a minute.
        """
        from huggingface_hub import model_info

        if self.is_folder or self._cached_commit():
            return ""
        if self.name.startswith(("/", ".", "~")) or self.repository.count("/") > 1:
            return f"{self._error_prefix}, since this machine has no such folder."
        try:
            model_info(self.repository, revision=self.revision, timeout=TIMEOUT_SECONDS)
        except Exception as error:  # The type of a connection error depends on the client's HTTP library.
            return self._download_hint(error)
        return ""

    def _cached_commit(self) -> str | None:
        from huggingface_hub import try_to_load_from_cache

        with suppress(ValueError):  # Raised if the name is not a valid repository name.
            config = try_to_load_from_cache(self.repository, CONFIG_FILE, revision=self.revision)
            if isinstance(config, str):
                return Path(config).parent.name
        return None

    def _download(self, revision: str, patterns: list[str]) -> Path:
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils import tqdm

        class TerminalOnlyBar(tqdm):
            def __init__(self, *args: Any, disable: bool | None = None, **options: Any) -> None:
                super().__init__(*args, disable=disable or None, **options)  # None hides the bar in a log.

        if reason := self.skip_reason():
            raise InputError(reason)
        try:
            folder = snapshot_download(
                self.repository,
                revision=revision,
                allow_patterns=patterns,
                ignore_patterns="*/*",
                tqdm_class=TerminalOnlyBar,
            )
        except Exception as error:
            raise InputError(self._download_hint(error)) from None
        return Path(folder)

    @property
    def _error_prefix(self) -> str:
        return f"{self.section}.model: cannot load {self.name}" if self.section else f"Cannot load {self.name}"

    def _download_hint(self, error: Exception) -> str:
        from huggingface_hub.errors import GatedRepoError

        if isinstance(error, GatedRepoError):
            return (
                f"{self._error_prefix}: it is gated. Request access at https://huggingface.co/{self.repository}, "
                "and then run `hf auth login` or set HF_TOKEN."
            )
        option = f"--set systems.NAME.set.{self.section}.model=FOLDER" if self.section else "hf:FOLDER"
        return (
            f"{self._error_prefix}, which is not a local folder and could not be downloaded "
            f"({type(error).__name__}). Check the name. If you are offline, run `hf download {self.repository} "
            f"--revision {self.revision} --local-dir FOLDER` on another machine, and pass that folder: {option}."
        )


def hub_models(sections: dict[str, dict[str, Any]]) -> list[HubModel]:
    """Returns the pretrained models that a config's settings name."""
    return [HubModel(section, sections[section]["model"]) for section in HUB_SECTIONS if section in sections]
