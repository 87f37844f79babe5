from pipelines.funnel import what_was_written


def test_a_stages_counts_agree_in_number():
    counts = {"kept": {"documents": 1, "sentences": 1200}, "dropped": {"stories": {"duplicate": 1}}}
    assert what_was_written(counts, pairs=1) == "wrote 1 pair, 1 document, 1,200 sentences; dropped 1 story: duplicate"
