"""The `evaluate` stage of any system. Test answers are read only once every choice is made."""

import random
import runpy
from collections.abc import Iterator
from pkgutil import resolve_name

from common import files
from common.errors import InputError
from common.job import Counts, Job, Progress
from common.tables import Case, read_answers, read_cases
from model.evaluation.results import DETAILS_FILE, Choice, choose, write_results
from model.evaluation.system import System

FOLDS = 5
CHUNK_CASES = 512


def load_scorer(scorer: str) -> type[System]:
    """From `package.module.Class` or `file.py:Class`."""
    file, _, name = scorer.rpartition(":")
    try:
        return runpy.run_path(file)[name] if file.endswith(".py") else resolve_name(scorer)
    except (ImportError, KeyError, AttributeError, SyntaxError) as error:
        raise InputError(f"Cannot load the scorer {scorer} ({error!r}). Check its name and its code.") from None


def check(job: Job) -> None:
    load_scorer(job.settings["system"]["scorer"])


def evaluate(job: Job) -> Counts:
    declared, cloze = job.settings["system"], job.inputs["cloze"]
    sets = read_cases(cloze)
    answers = read_answers(cloze, "validation") if declared["supervised"] and "validation" in sets else None
    if declared["supervised"] and not (answers and len({tuple(case.context) for case in sets["validation"]}) >= FOLDS):
        write_results(job.output, cloze, declared, {})
        return {"left_out": f"It is fitted on the validation set, which needs at least {FOLDS} stories with answers."}

    system = load_scorer(declared["scorer"])(job)
    *_, shown = sets
    judge = _Judge(system, Progress(sum(map(len, sets.values())) + len(sets[shown]), "cases"))
    choices: dict[str, list[Choice]] = {}
    for split, cases in sets.items():
        if answers and split == "validation":
            choices[split] = list(judge.cross_validated(cases, answers, swap=split == shown))
            judge.fit(cases, answers)
        else:
            choices[split] = list(judge.choices(cases, swap=split == shown))
    write_results(job.output, cloze, declared, choices)
    files.write_json(f"{job.output}/{DETAILS_FILE}", system.details(sets[shown]))
    return {**{split: len(cases) for split, cases in sets.items()}, "note": system.note}


def swap_contexts(cases: list[Case]) -> list[Case]:
    """Each case gets another's story."""
    order = random.Random(0).sample(range(len(cases)), len(cases))
    donors = dict(zip(order, order[1:] + order[:1], strict=True))
    return [case._replace(context=cases[donors[i]].context) for i, case in enumerate(cases)]


class _Judge:
    def __init__(self, system: System, progress: Progress) -> None:
        self.system, self.progress = system, progress

    def _shown(self, cases: list[Case]) -> list[Case]:
        return cases if self.system.sees_order else [case._replace(endings=sorted(case.endings)) for case in cases]

    def fit(self, cases: list[Case], answers: list[int]) -> None:
        shown = self._shown(cases)
        self.system.fit(
            shown, [a if a_case == case else 3 - a for a_case, case, a in zip(shown, cases, answers, strict=True)]
        )

    def _scores(self, cases: list[Case]) -> Iterator[dict[str, list[float]]]:
        for start in range(0, len(cases), CHUNK_CASES):
            chunk = cases[start : start + CHUNK_CASES]
            shown = self._shown(chunk)
            scores = self.system.score(shown)
            for i, case in enumerate(chunk):
                yield {rule: list(map(float, own[i]))[:: 1 if shown[i] == case else -1] for rule, own in scores.items()}
            self.progress.advance(len(chunk))

    def choices(self, cases: list[Case], swap: bool) -> Iterator[Choice]:
        real = list(self._scores(cases))
        swapped = list(self._scores(swap_contexts(cases))) if swap else []
        for i, case in enumerate(cases):
            for rule, scores in real[i].items():
                swapped_choice = choose(case, swapped[i][rule]) if swap else None
                yield Choice(rule, i, case.id, choose(case, scores), scores[0], scores[1], swapped_choice)

    def cross_validated(self, cases: list[Case], answers: list[int], swap: bool) -> Iterator[Choice]:
        """Each case is judged by a fit that never saw its story."""
        stories = sorted({tuple(case.context) for case in cases})
        folds = {story: number % FOLDS for number, story in enumerate(stories)}
        for fold in range(FOLDS):
            inside, outside = (
                [i for i, case in enumerate(cases) if (folds[tuple(case.context)] == fold) == held]
                for held in (True, False)
            )
            self.fit([cases[i] for i in outside], [answers[i] for i in outside])
            for choice in self.choices([cases[i] for i in inside], swap):
                yield choice._replace(case=inside[choice.case])
