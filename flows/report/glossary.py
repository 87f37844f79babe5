"""Definitions of the names that a page shows: scoring rules and drop reasons."""

_RULES = {
    "pmi": "Pointwise mutual information: the ending's log-probability given the story, minus its log-probability "
    "given no story.",
    "mean": "The ending's mean log-probability per token, given the story. Wang et al. use this rule.",
    "sum": "The ending's total log-probability, given the story.",
    "pmi-mean": "The pmi score divided by the number of tokens in the ending.",
    "acc": "The ending's total log-probability, given the story, as in lm-evaluation-harness.",
    "acc_norm": "The ending's log-probability per character, given the story, as in lm-evaluation-harness.",
    "score": "The single score that the system gives each ending, such as a classifier's output.",
    "consistency": "The mean of the NLI model's log-probabilities of entailment and neutral, minus its "
    "log-probability of contradiction.",
    "least-contradiction": "The NLI model's log-probability of contradiction, negated.",
    "entailment-less-contradiction": "The NLI model's log-probability of entailment, minus its log-probability of "
    "contradiction.",
    "most-entailment": "The NLI model's log-probability of entailment.",
    "cross-validated": "The probability of each ending, from a classifier that was trained on the other folds.",
    "highest score": "The predictions file has a score for each ending, and the highest-scoring ending is chosen.",
    "given choices": "The predictions file states which ending was chosen.",
}

_DROP_REASONS = {
    # Files and documents
    "not data": "The file is documentation, code, metadata or an image, such as README.md.",
    "not text": "The file is binary, or is in a format that is not read as text.",
    "missing part of an EPUB": "The EPUB lists a chapter file that it does not contain.",
    "too large": "The file, record or line exceeds the size limit.",
    "truncated": "The file ends in the middle of this record.",
    "malformed XML": "The page's XML could not be parsed.",
    "not an article": "The Wikipedia page is not an article, such as a talk page or a category.",
    "redirect": "The Wikipedia page only redirects to another page.",
    "disambiguation": "The Wikipedia page only lists articles with similar titles.",
    "nested too deeply": "The page's markup is nested too deeply to parse.",
    "no wikitext": "The record has no page source.",
    "no prose": "No sentence was left after cleaning.",
    "duplicate": "The text is an exact copy of another document or story.",
    "near duplicate": "The text nearly repeats a longer document, such as another edition of the same book.",
    "cloze leak": "The text contains part of an evaluation case, or is next to such text.",
    "no target": "No sentence of the document can serve as a target (a sentence to predict).",
    # Lines and paragraphs
    "heading": 'A title or a section heading, such as "Chapter 3".',
    "heading or list": "A section heading or a list item.",
    "appendix": 'Part of a closing section, such as "References" or "See also".',
    "table": "Part of a table.",
    "list": "A list item.",
    "template": "A line that holds only a Wikipedia template, such as an infobox. In the examples, the placeholder "
    "\ufffd marks the removed template.",
    "licence": "Licence text, such as the Project Gutenberg header.",
    "front or back matter": "Text before or after the story itself, such as a preface or an index.",
    "table of contents": "Part of a table of contents or a list of illustrations.",
    "notice": 'A publisher\'s notice, such as "All rights reserved."',
    # Sentences and targets
    "hole": "Words are missing where a template or a formula was removed (the placeholder \ufffd in the examples), "
    'or stray punctuation such as ",)" suggests a gap.',
    "markup": 'Wiki markup remains in the sentence, such as "[[" or "{{".',
    "fragment": 'The text is not a complete sentence, such as "Map of the old town".',
    "undecodable": "The sentence has bytes that could not be decoded.",
    "web address": "The sentence contains a URL.",
    "too short": "The sentence has fewer words than pairs.min_words. It is still used as context.",
    "too long": "The sentence has more words than pairs.max_words. It is still used as context.",
}


def describe_rule(rule: str) -> str:
    return _RULES.get(rule, "A scoring rule that the system defines itself.")


def describe_drop_reason(reason: str) -> str:
    """Returns the definition of a built-in drop reason, or an empty string for any other reason."""
    return _DROP_REASONS.get(reason, "")
