import os
import subprocess
import sys

from tests.helpers import ROOT, TINY_OPTIONS, contents


def test_a_wheel_holds_all_that_a_run_needs(built, store, tmp_path):
    """Every stage's key, which covers its code, the presets and the sample, is the same as in the checkout."""
    site = tmp_path / "site"
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site, ROOT], check=True)
    script = "from flows.cli import main; print(main.__file__); main.main()"
    command = [sys.executable, "-c", script, "status", "--store", store, *TINY_OPTIONS]
    environment = {**os.environ, "PYTHONPATH": str(site)}
    where, *lines = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).splitlines()
    assert where.startswith(str(site))
    assert [line.split()[:2] for line in lines] == [[stage, "cached"] for stage in contents(built)]
