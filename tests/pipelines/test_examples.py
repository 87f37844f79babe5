from hypothesis import given
from hypothesis import strategies as st

from pipelines.examples import (
    EXAMPLES_PER_REASON,
    MAX_CHARACTERS,
    ExampleSample,
    Origin,
)

DROPS = st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 60).map(str), st.integers(0, 3)), max_size=200)


def sample_of(drops):
    sample = ExampleSample()
    for reason, text, file_number in drops:
        sample.add("lines", reason, [text], Origin("books", file_number))
    return sample


@given(DROPS, st.randoms(), st.integers(1, 4))
def test_the_sample_does_not_depend_on_the_order_or_on_the_number_of_workers(drops, random, workers):
    merged = ExampleSample()
    shuffled = random.sample(drops, len(drops))
    for worker in range(workers):
        merged.merge(sample_of(shuffled[worker::workers]).as_json())
    assert merged.examples() == sample_of(drops).examples()


def test_the_sample_is_bounded_and_a_rare_reason_keeps_its_examples():
    common = [("common", f"{number} " * 1000, 0) for number in range(5000)]
    examples = sample_of([*common, ("rare", "once \udcff", 1)]).examples()
    assert [example.reason for example in examples] == ["common"] * EXAMPLES_PER_REASON + ["rare"]
    assert max(len(example.text) for example in examples) == MAX_CHARACTERS
    assert examples[-1].text == "once ?"


def test_files_with_no_readable_text_each_get_an_example():
    examples = sample_of([("not text", "", 0), ("not text", "", 1)]).examples()
    assert {example.origin.file_number for example in examples} == {0, 1}
