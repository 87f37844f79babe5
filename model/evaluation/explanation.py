"""Splits an ending's score among the ending's words.

A word is a run of characters between spaces, in the ending together with its case's `lead_in` and `following`. Each
ending gets one contribution per word, and a last one for the end of the sentence. Words do not depend on a tokenizer,
so the contributions of different systems can be added.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, takewhile
from typing import NamedTuple

import numpy as np

from common.cases import Case, join_text
from model.evaluation.rules import RULES, Likelihood, continuations, has_baseline
from model.evaluation.system import Contributions, Scores, by_case

# Labels the contribution of the end of the sentence.
END_LABEL = "(end)"

# Yields a table for each ending of each case. A table has a row for each word, and a last row for the sentence's end.
WordTables = Callable[[list[Case]], Iterable[list[np.ndarray]]]


class WordContribution(NamedTuple):
    """A word of an ending, and the amount that the word adds to the ending's score."""

    word: str
    contribution: float


def ending_words(case: Case, ending: str) -> list[str]:
    """Returns the words of one of a case's endings. The case must be in the form in which a system receives it."""
    return join_text(case.lead_in, ending, case.following).split()


def contribution_labels(case: Case, ending: str) -> list[str]:
    """Returns a label for each of an ending's contributions: the words, and then the end of the sentence."""
    return [*ending_words(case, ending), END_LABEL]


def prefixes_of(words: list[str]) -> list[str]:
    """Returns the first word, the first two words, and so on."""
    return list(accumulate(words, join_text))


def prefix_contributions(cases: list[Case], score: Callable[[list[Case]], Scores]) -> Contributions:
    """Explains any scoring function: a word contributes the change in the score when the word is appended.

    The end of the sentence contributes the score of an empty ending.
    """
    prefix_cases = []
    for case in cases:
        joined = case.joined()
        for ending, whole in zip(case.endings, joined.endings, strict=True):
            shorter = ["", *prefixes_of(ending_words(case, ending))][:-1]
            prefix_cases.append(joined._replace(endings=[*shorter, whole]))
    return {
        rule: by_case((np.append(np.diff(scores), scores[0]) for scores in rows), cases)
        for rule, rows in score(prefix_cases).items()
    }


def language_model_contributions(cases: list[Case], likelihoods_of: WordTables) -> Contributions:
    """Splits the scores of `language_model_scores` among words. The tables' columns are the fields of `Likelihood`."""

    def with_baselines(parts: list[Case]) -> Iterator[list[np.ndarray]]:
        for case, tables in zip(parts, likelihoods_of(parts), strict=True):
            kept_columns = Likelihood(conditional=1, unconditional=has_baseline(case), tokens=1, bag_pmi=1)
            yield [table * kept_columns for table in tables]

    by_rule = []
    for tables in with_following(cases, with_baselines):
        for table in tables:
            conditional, unconditional, tokens, bag_pmi = table.T
            # Given the whole ending's token count, every rule is linear, so the words' scores add up to the ending's.
            by_rule.append(Likelihood(conditional, unconditional, tokens.sum(), bag_pmi).scores())
    return {rule: by_case((np.asarray(scores[rule]) for scores in by_rule), cases) for rule in RULES}


def with_following(cases: list[Case], tables_of: WordTables) -> Iterator[list[np.ndarray]]:
    """Yields each case's tables, extended by the words of `following`, which a language model scores separately."""
    continued = [continuation for case in cases for continuation in continuations(case)]
    following_tables = iter(tables_of(continued) if continued else ())
    for case, tables in zip(cases, tables_of([case._replace(following="") for case in cases]), strict=True):
        yield [_joined_tables(table, *next(following_tables)) for table in tables] if case.following else tables


def _joined_tables(ending: np.ndarray, following: np.ndarray) -> np.ndarray:
    """Lists the words of both tables, and adds up their two rows for the end of a sentence."""
    following = following[:, : ending.shape[1]]  # A table of attention has one more column, for the ending itself.
    return np.vstack([ending[:-1], following[:-1], ending[-1] + following[-1]])


def sum_by_word(values: np.ndarray, tokens: Sequence[int], prefixes: Iterable[Sequence[int]]) -> np.ndarray:
    """Sums the values of each word's tokens. A token that spans two words belongs to the later word.

    Args:
        values: One value or row for each scored token. The last value belongs to the last of `tokens`.
        tokens: The tokens of a text.
        prefixes: The tokens of the text's first word, of its first two words, and so on.

    Returns:
        One sum for each word, and a last sum for any tokens after the last word.
    """
    offset = len(values) - len(tokens)
    shared_lengths = (sum(takewhile(bool, map(operator.eq, prefix, tokens))) for prefix in prefixes)
    boundaries = list(accumulate((max(0, offset + length) for length in shared_lengths), max))
    return np.stack([part.sum(axis=0) for part in np.split(values, boundaries)])


def round_keeping_total(contributions: Sequence[float] | np.ndarray, decimals: int) -> np.ndarray:
    """Rounds the running total and takes its differences, so that rounding errors do not accumulate."""
    return np.diff(np.cumsum(contributions).round(decimals), prepend=0).round(decimals)
