"""Limits how many stages use the cores, or the GPU, at once."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from common.parallel import available_cores
from flows.config.schema import Settings, expects_gpu, section_of
from flows.graph.stage import Stage, StageKind
from model.settings import ComputeSettings


class ResourceLimiter:
    def __init__(self, settings: Settings) -> None:
        self._on_gpu = expects_gpu(settings)
        cores = max(available_cores(), 2)
        # Scoring has its own slots, so that evaluations do not delay the stages that prepare the training data.
        self._cores = threading.Semaphore(cores)
        self._cores_for_scoring = threading.Semaphore(cores)
        self._device = threading.Semaphore(section_of(settings, "compute", ComputeSettings).side_by_side)
        self._gpu_scoring = threading.Semaphore(1)

    @contextmanager
    def slot(self, stage: Stage) -> Iterator[None]:
        """Waits until the stage may run."""
        if stage.trains:
            needed = [self._device]
        elif self._on_gpu and "compute" in stage.settings:
            needed = [self._gpu_scoring, self._device]
        elif stage.kind is StageKind.SCORING:
            needed = [self._cores_for_scoring]
        else:
            needed = [self._cores]
        with ExitStack() as held:
            for semaphore in needed:
                held.enter_context(semaphore)
            yield
