import subprocess
import sys

import pytest

from flows.config.data_folder import SAMPLE
from tests.helpers import storycloze

SCRIPT = """
import gc
before = gc.get_threshold()
{statement}
print(gc.get_threshold()[:2] == before[:2], gc.get_threshold() == before)
"""


def thresholds_kept(statement):
    """Returns whether the young generations' thresholds are unchanged, and whether all are."""
    return subprocess.check_output([sys.executable, "-c", SCRIPT.format(statement=statement)], text=True).split()


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="some releases of Python 3.14 have no third threshold")
def test_only_full_collections_are_postponed_and_only_during_start_up():
    postpone = "from common import gc_tuning; gc_tuning.postpone_full_collections()"
    assert thresholds_kept(postpone) == ["True", "False"]
    wait = "import threading; threading.enumerate()[-1].join()"
    assert thresholds_kept(f"{postpone}; {wait}") == ["True", "True"]


def test_the_python_api_leaves_the_collector_as_it_is():
    assert thresholds_kept("from storycloze import StoryModel, predict") == ["True", "True"]


UNCLOSED_LOG = """
from storycloze import System

LOG = open("scores.log", "w")

class Logging(System):
    def score(self, cases):
        LOG.write("scored")
        return {"score": [[1.0] * len(case.endings) for case in cases]}
"""


def test_a_file_that_a_users_scorer_left_open_is_written_at_exit(tmp_path):
    (tmp_path / "mine.py").write_text(UNCLOSED_LOG)
    cases = f"{SAMPLE}/cloze/test.csv"
    storycloze("predict", cases, "--system=mine", "--set=systems.mine.scorer=mine.py:Logging", cwd=tmp_path)
    assert (tmp_path / "scores.log").read_text() == "scored"
