"""These tests need a Docker engine, and the images that `make test-docker` builds."""

import io
import uuid

import docker
import pytest

from tests.docker.helpers import TRAIN_IMAGE


@pytest.fixture(scope="session")
def engine():
    client = docker.from_env(timeout=600)
    yield client
    client.close()


@pytest.fixture
def derived_image(engine):
    """Builds an image from the training image and more lines of a Dockerfile, and returns its name."""
    names = []

    def derive(*lines):
        names.append(f"storycloze-test-{uuid.uuid4().hex[:8]}")
        dockerfile = "\n".join([f"FROM {TRAIN_IMAGE}", "USER 0", *lines])
        engine.images.build(fileobj=io.BytesIO(dockerfile.encode()), tag=names[-1], forcerm=True)
        return names[-1]

    yield derive
    for name in names:
        engine.images.remove(name, force=True)
