from tests.pipelines.conftest import read  # noqa: F401
