"""A supervised system's cross-validated scores, which stand for its scores on the cases that it was fitted on."""

import hashlib
import json

from common import files
from common.cases import Case
from common.errors import InputError
from model.evaluation.results import SetScores

# The second has a digest of each case's story and of all its text, in the order of the first's scores.
FILES = SCORES_FILE, CASES_FILE = "cross-validation.json", "fitted-cases.json"


def save_cross_validation(folder: str, cases: list[Case], scores: SetScores) -> None:
    files.write_bytes(f"{folder}/{SCORES_FILE}", json.dumps(scores).encode())
    files.write_bytes(f"{folder}/{CASES_FILE}", json.dumps(list(map(_digests, cases))).encode())


def read_cross_validation(folder: str) -> SetScores:
    return SetScores(*files.read_json(f"{folder}/{SCORES_FILE}"))


def fitted_places(folder: str, cases: list[Case]) -> dict[int, int]:
    """Maps the index of each of these cases that was fitted on to its index among the cross-validated scores."""
    fitted = list(map(tuple, files.read_json(f"{folder}/{CASES_FILE}")))
    stories, places = {story for story, _ in fitted}, {digests: place for place, digests in enumerate(fitted)}
    seen = {place: digests for place, digests in enumerate(map(_digests, cases)) if digests[0] in stories}
    if altered := [cases[place] for place, digests in seen.items() if digests not in places]:
        raise InputError(
            f"The system in {folder} was fitted on the stories of {len(altered):,} of these cases, such as "
            f"{altered[0].id!r}, so its accuracy would be too high. Take those cases out."
        )
    return {place: places[digests] for place, digests in seen.items()}


def _digests(case: Case) -> tuple[str, ...]:
    texts = case.story_id, json.dumps(case._replace(id=""))
    return tuple(hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16] for text in texts)
