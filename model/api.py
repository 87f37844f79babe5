"""The public Python interface: load a model folder, score and explain endings, continue a story."""

import os
from collections.abc import Iterable, Sequence, Sized
from contextlib import suppress
from typing import Self

from common import files
from common.cases import Case, choose
from common.errors import InputError
from common.migrations import lacks_fitted_cases
from common.redaction import redact
from common.sentences import split_story
from common.text import normalize_text
from model.evaluation.cross_validation import FittedCases, read_cross_validation
from model.evaluation.evaluator import CHUNK_CASES, swap_contexts
from model.evaluation.explanation import WordContribution
from model.evaluation.loading import fitted_scorer, folder_config
from model.evaluation.registry import SystemConfig
from model.evaluation.results import CONTAMINATED, CaseScores, SetScores, truncation_note
from model.evaluation.rules import HEADLINE_RULE, resolve_rule, scores_under
from model.tf32 import without_tf32

__all__ = ["InputError", "StoryModel"]

METHODS = ("greedy", "beam", "sample")


class StoryModel:
    """A trained system that scores the endings of a story. An encoder-decoder can also generate endings.

    Every method accepts a story either as running text or as a list of sentences. A case is a story with candidate
    endings. A scoring rule is one way to compute an ending's score. A language model has several scoring rules, and
    its default is `pmi`: the ending's log-probability given the story, minus its log-probability without the story.

    Args:
        folder: The path or URL of a model folder, such as the one that `storycloze path finetune` prints.
        device: Where the model runs: `cpu`, `cuda`, or `auto` to use a GPU if one is available.
        trust_code: Whether to run the Python code that is stored with a custom network or scorer.

    Raises:
        InputError: If the folder is missing or damaged, or if it contains code and `trust_code` is false.

    Example:
        model = StoryModel("artifacts/finetune/KEY-1")
        story = ["Tom bought a kite.", "He took it to the beach.", "The wind was strong.", "He let out the string."]
        model.score(story, ["The kite flew high.", "Tom ate the kite."])
    """

    def __init__(self, folder: str | os.PathLike[str], device: str = "auto", *, trust_code: bool = False) -> None:
        url = files.absolute(os.fspath(folder))
        self._load(url, folder_config(url, device, trust_code))

    @classmethod
    def from_config(cls, config: SystemConfig) -> Self:
        """Loads a system that has no model folder. Internal: the public function is `load_system`."""
        model = cls.__new__(cls)
        model._load(config.system.name, config)
        return model

    def _load(self, name: str, config: SystemConfig) -> None:
        self._name = name
        self._scorer = fitted_scorer(config)
        self._scored_count = 0
        self._truncated_count = 0
        # Only a supervised system has a training set of labelled cases.
        self._training_set_name = config.system.fitted_on if config.system.supervised else ""
        has_cases_file = self._training_set_name and not lacks_fitted_cases(config.inputs["fit"])
        self._training_cases = FittedCases.read(config.inputs["fit"]) if has_cases_file else None
        self._cross_validated = read_cross_validation(config.inputs["fit"]) if has_cases_file else SetScores([], [])
        # The indices of the training cases that the caller has asked to score so far.
        self._scored_training_indices: set[int] = set()

    @property
    def note(self) -> str:
        """Caveats on the model's scores, such as how many of the cases scored so far were truncated.

        Returns:
            The caveats, separated by semicolons, or an empty string if there are none.

        Example:
            model.score_many(cases)
            print(model.note)
        """
        truncation = truncation_note(self._truncated_count, self._scored_count) if self._truncated_count else ""
        system_note = redact(str(self._scorer.system.note))
        contamination = CONTAMINATED if self.contaminated and CONTAMINATED not in system_note else ""
        return "; ".join(filter(None, [system_note, contamination, truncation, self._training_cases_note()]))

    def _training_cases_note(self) -> str:
        set_name = self._training_set_name
        if set_name and not self._training_cases:
            return f"the system was fitted on the {set_name} set, and its folder does not record which cases"
        count = len(self._scored_training_indices)
        return f"the system was fitted on {count:,} of these cases, whose scores are cross-validated" if count else ""

    @property
    def is_supervised(self) -> bool:
        """Returns whether the system was fitted on labelled cases. Internal."""
        return bool(self._training_set_name)

    @property
    def contaminated(self) -> bool:
        """Whether the model is known to have been trained on text of the Story Cloze Test.

        Returns:
            True if the contamination is known. False does not prove that the training text was clean.

        Example:
            if model.contaminated:
                print("The accuracy on Story Cloze may be inflated.")
        """
        return bool(self._scorer.system.contaminated)

    def score(self, story: Sequence[str], endings: Sequence[str], rule: str = HEADLINE_RULE) -> list[float]:
        """Scores the candidate endings of one story. The text is normalised as in `storycloze.predict`.

        Args:
            story: Running text, or a list of sentences.
            endings: The candidate endings.
            rule: The scoring rule. The default is `pmi`, or the system's first rule if it has no `pmi`.

        Returns:
            One score for each ending, in the same order. Higher is better.

        Example:
            model.score("Tom bought a kite. The wind was strong.", ["The kite flew high.", "Tom ate the kite."])
        """
        return self.score_many([(story, endings)], rule)[0]

    def choose(self, story: Sequence[str], endings: Sequence[str], rule: str = HEADLINE_RULE) -> int:
        """Chooses the highest-scoring ending. As in evaluation, a tie is broken at random, with the text as the seed.

        Args:
            story: Running text, or a list of sentences.
            endings: The candidate endings.
            rule: The scoring rule, as in `score`.

        Returns:
            The number of the chosen ending, counted from 1.

        Example:
            endings = ["The kite flew high.", "Tom ate the kite."]
            print(endings[model.choose(story, endings) - 1])
        """
        scores = self.score(story, endings, rule)
        return choose(_case(story, endings), scores)

    def score_many(
        self, cases: Sequence[tuple[Sequence[str], Sequence[str]]], rule: str = HEADLINE_RULE
    ) -> list[list[float]]:
        """Scores the endings of many stories. This runs in batches, so it is faster than calling `score` in a loop.

        Args:
            cases: A list of `(story, endings)` pairs, each as in `score`.
            rule: The scoring rule, as in `score`.

        Returns:
            For each case, the list of its endings' scores. Higher is better.

        Example:
            model.score_many([("It rained.", ["I got wet.", "I got a tan."]), ("Sue ran.", ["She won.", "It slept."])])
        """
        cases = list(cases)
        _require(
            all(isinstance(case, Sized) and not isinstance(case, str | dict) and len(case) == 2 for case in cases),
            "score_many takes a list of (story, endings) pairs. To score a table of cases, use storycloze.predict.",
        )
        checked = [_case(story, endings) for story, endings in cases]
        _require(all(case.endings for case in checked), "Give at least one ending to score.")
        scored = zip(checked, self.score_cases(checked, rule), strict=True)
        return [scores_under(resolve_rule(rule, by_rule), case, by_rule) for case, by_rule in scored]

    def explain(
        self, story: Sequence[str], endings: Sequence[str], rule: str = HEADLINE_RULE
    ) -> list[list[WordContribution]]:
        """Splits each ending's score among the ending's words. Only networks and language models can do so.

        Args:
            story: Running text, or a list of sentences.
            endings: The candidate endings.
            rule: The scoring rule, as in `score`.

        Returns:
            For each ending, a list of `(word, contribution)` named tuples whose contributions add up to the ending's
            score. The text is split into words at spaces. The last tuple, `(end)`, is for the end of the sentence.

        Raises:
            InputError: If an argument is invalid, or if the system cannot explain its scores.

        Example:
            flew, ate = model.explain("Tom bought a kite.", ["The kite flew high.", "Tom ate the kite."])
            for word, contribution in flew:
                print(f"{word:10} {contribution:+.2f}")
        """
        case = _case(story, endings)
        _require(bool(case.endings), "Give at least one ending to explain.")
        return self.explain_cases([case], rule)[0]

    @without_tf32()
    def explain_cases(self, cases: list[Case], rule: str) -> list[list[list[WordContribution]]]:
        """Returns what `explain` returns, for each case. The cases are explained in batches. Internal."""
        return [endings for chunk in _chunks(cases) for endings in self._scorer.explain(chunk, rule)]

    def score_cases(self, cases: list[Case], rule: str = "") -> list[CaseScores]:
        """Returns, for each case, a mapping from scoring rules to the endings' scores. Internal.

        By default, the mapping has every rule of the system. If `rule` is given, the system may save time by omitting
        the rules that `rule` does not need. A case that the system was fitted on gets its cross-validated scores.
        """
        return self._score(cases, rule, self.fitted_indices(cases), self._cross_validated.with_its_story)

    def score_control(self, cases: list[Case], rule: str = "") -> list[CaseScores]:
        """Scores the shuffled-context control, in which each case is given another case's story. Internal.

        Returns an empty list if all the cases share one story, because there is then no other story to give them.
        """
        if not (controls := swap_contexts(cases)):
            return []
        return self._score(controls, rule, self.fitted_indices(cases), self._cross_validated.with_another_story)

    def fitted_indices(self, cases: list[Case]) -> dict[int, int]:
        """Finds the training cases among `cases`. Returns {index in `cases`: index in the training set}. Internal.

        Raises an InputError if a case is an altered copy of a training case.
        """
        return self._training_cases.indices(cases, self._name) if self._training_cases else {}

    @without_tf32()
    def _score(
        self, cases: list[Case], rule: str, training_indices: dict[int, int], cross_validated: list[CaseScores]
    ) -> list[CaseScores]:
        unseen = [case for index, case in enumerate(cases) if index not in training_indices]
        scores = iter([by_rule for chunk in _chunks(unseen) for by_rule in self._scorer.score(chunk, rule)])
        self._scored_count += len(cases)
        self._truncated_count += self._scorer.count_truncated(cases)
        self._scored_training_indices.update(training_indices.values())
        return [
            cross_validated[training_indices[index]] if index in training_indices else next(scores)
            for index in range(len(cases))
        ]

    @without_tf32()
    def generate(
        self,
        story: Sequence[str],
        sentences: int = 1,
        method: str = "greedy",
        *,
        beams: int = 5,
        temperature: float = 1.0,
        seed: int = 0,
        no_repeat: int = 0,
    ) -> list[str]:
        """Generates the next sentences of a story. Only an encoder-decoder model can generate text.

        Args:
            story: Running text, or a list of sentences.
            sentences: The number of sentences to generate.
            method: The decoding method: `greedy`, `beam` or `sample`.
            beams: The number of beams, for the method `beam`.
            temperature: The softmax temperature, for the method `sample`.
            seed: The random seed, for the method `sample`.
            no_repeat: The size of the n-grams that must not repeat. With 3, the model never generates three tokens in
                a row that already occur in the story or in the generated text. The default, 0, allows any repetition.

        Returns:
            The generated sentences, without the story.

        Raises:
            InputError: If an argument is invalid, or if the model is not an encoder-decoder.

        Example:
            model.generate("Tom bought a kite. The wind was strong.", sentences=2, method="beam", no_repeat=3)
        """
        # Imported here because torch is slow to import, and some systems score without it.
        import torch

        from model.evaluation.generation import beam_search, sample
        from model.evaluation.neural import Neural
        from model.networks.hierarchical import HierarchicalNetwork

        _require(isinstance(no_repeat, int) and no_repeat >= 0, "no_repeat must be an n-gram size, or 0 for none.")
        _require(method in METHODS, f"Unknown method {method!r}. Choose one of: {', '.join(METHODS)}.")
        _require(min(sentences, beams, temperature) > 0, "sentences, beams and temperature must be above 0.")
        system = self._scorer.system
        if not isinstance(system, Neural) or not isinstance(system.network, HierarchicalNetwork):
            raise InputError(f"The model {self._name} only scores endings. To generate text, use an encoder-decoder.")
        context = _story_sentences(story)
        random = torch.Generator().manual_seed(seed)
        beam_count = beams if method == "beam" else 1
        for _ in range(sentences):
            if method == "sample":
                tokens = sample(system.network, system.batcher, context, temperature, random, no_repeat)
            else:
                tokens = beam_search(system.network, system.batcher, context, beam_count, no_repeat)
            context.append(system.batcher.tokenizer.decode(tokens))
        return context[-sentences:]


def _chunks(cases: list[Case]) -> list[list[Case]]:
    return [cases[start : start + CHUNK_CASES] for start in range(0, len(cases), CHUNK_CASES)]


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise InputError(message)


def _case(story: Sequence[str], endings: Sequence[str]) -> Case:
    sentences = (
        split_story(_normalized(story)) if isinstance(story, str) else list(map(_normalized, _checked_strings(story)))
    )
    return Case("", sentences, list(map(_normalized, _checked_strings(endings))))


def _normalized(text: str) -> str:
    """Normalises text in the same way that `predict` normalises each cell of a table of cases."""
    # ftfy may be missing on a cluster. Skipping the repair there cannot cause a mismatch with `predict`, which cannot
    # read tables without ftfy.
    with suppress(ImportError):
        from ftfy import fix_encoding

        text = fix_encoding(text)
    return normalize_text(text)


def _story_sentences(story: Sequence[str]) -> list[str]:
    return split_story(story) if isinstance(story, str) else _checked_strings(story)


def _checked_strings(texts: Sequence[str]) -> list[str]:
    _require(not isinstance(texts, str), "Give the endings as a list, not as one string.")
    listed = list(texts) if isinstance(texts, Iterable) else [texts]
    _require(all(isinstance(text, str) for text in listed), "Each sentence and each ending must be a string.")
    return listed
