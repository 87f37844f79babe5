"""A module's tests are found from its path."""

from tests.helpers import ROOT

MIRRORED = ["common", "flows", "model", "pipelines"]


def is_named_after_its_source(test):
    """Accepts `test_NAME.py` and `test_NAME_ASPECT.py`, where NAME is a module or package of the mirrored folder."""
    source = ROOT / test.parent.relative_to(ROOT / "tests")
    names = [path.stem for path in source.glob("*.py")] + [path.parent.name for path in source.glob("*/__init__.py")]
    return any(f"{test.stem}_".startswith(f"test_{name}_") for name in names)


def test_each_test_file_is_named_after_a_module_or_package():
    tests = [test for package in MIRRORED for test in (ROOT / "tests" / package).rglob("test_*.py")]
    misnamed = {test.relative_to(ROOT).as_posix() for test in tests if not is_named_after_its_source(test)}
    assert not misnamed, "Name the file after the module that it tests, or move it to tests/scenarios."
