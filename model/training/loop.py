"""The training loop: when to log, to checkpoint and to stop, and how to resume."""

import math
import signal
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from threading import Event

import torch

from common.errors import StageError
from common.job import Counts, Job, note
from model.data.chains import Position, Source
from model.data.loader import Loader, Step
from model.training.checkpoints import Checkpoint, load_checkpoint, save_checkpoint
from model.training.heldout import Heldout
from model.training.monitor import Monitor
from model.training.trainer import Trainer


class TrainingLoop:
    def __init__(self, job: Job, trainer: Trainer, weights: list[tuple[Source, float]], heldout: Heldout) -> None:
        self.trainer, self.weights, self.heldout = trainer, weights, heldout
        self.settings, self.hardware = trainer.settings, trainer.hardware
        self.folder = f"{job.work}/checkpoints"
        self.leads = self.hardware.rank == 0
        self.step, self.pairs = 0, 0
        self.positions: dict[str, Position] = {}
        checkpoint = load_checkpoint(self.folder)
        if checkpoint:
            self._restore(checkpoint)
        self.monitor = Monitor(
            job.logs, self.settings.steps, self.step, checkpoint.state["curves"] if checkpoint else []
        )
        self._saved_step, self._saved_at = self.step, time.monotonic()
        self._start_interval()

    def run(self) -> Counts:
        rank, world = self.hardware.rank, self.hardware.world
        loader = Loader(self.weights, self.trainer.batcher, self.settings, self.step, self.positions, rank, world)
        with closing(loader), _stop_requests() as stop:
            while self.step < self.settings.steps:
                asked = time.monotonic()
                step = next(loader)
                self._waited += time.monotonic() - asked
                self._train(step)
                self._look_up(stop.is_set())
        return {"steps": self.step, "pairs": self.pairs, **self.heldout.measure(self.trainer.network)}

    def _train(self, step: Step) -> None:
        self.trainer.step(self.step, step)
        self.step, self.pairs, self.positions = self.step + 1, self.pairs + step.pairs, step.positions

    def _look_up(self, asked_to_stop: bool) -> None:
        settings, last = self.settings, self.step == self.settings.steps
        overdue = time.monotonic() - self._saved_at >= settings.checkpoint_seconds
        # All processes must decide alike. This sum is on the host, so the device runs on.
        stopping, overdue = self.hardware.total(torch.tensor([asked_to_stop, overdue]).int()).tolist()
        saving = stopping or overdue or self.step % settings.checkpoint_steps == 0
        measuring = last or self.step % settings.heldout_steps == 0
        if saving or measuring or self.step % settings.log_steps == 0:
            self._log(measuring, thorough=saving or measuring)
            if saving:
                self._save()
            self._start_interval()
        if self.leads:
            self.monitor.advance()
        if stopping:
            raise StageError(f"Stopped at step {self.step}, after a checkpoint. The same command resumes.")

    def _start_interval(self) -> None:
        self._since, self._pairs_before, self._waited = time.monotonic(), self.pairs, 0.0

    def _log(self, measuring: bool, thorough: bool) -> None:
        loss = self.trainer.read_loss()
        seconds = time.monotonic() - self._since
        if not math.isfinite(loss) or (thorough and not self.trainer.is_finite()):
            kept = f"The checkpoint of step {self._saved_step} is kept in {self.folder}. " if self._saved_step else ""
            raise StageError(
                f"The loss is not finite by step {self.step}: training diverged. {kept}"
                "Lower the learning rate or the gradient clip."
            )
        if self.leads:
            speed = {
                "pairs_per_second": (self.pairs - self._pairs_before) / seconds,
                "data_wait": self._waited / seconds,
            }
            quality = self.heldout.measure(self.trainer.network) if measuring else {}
            self.monitor.record(self.step, {"loss": loss, **speed, **quality})
            if measuring:
                self.monitor.save()

    def _save(self) -> None:
        if self.leads:
            updater = self.trainer.updater
            state = {
                "pairs": self.pairs,
                "positions": self.positions,
                "scaler": updater.scaler.state_dict(),
                "curves": self.monitor.points,
            }
            save_checkpoint(
                self.folder, Checkpoint(self.step, self.trainer.network.state_dict(), updater.state(), state)
            )
            self.monitor.save()
        self._saved_step, self._saved_at = self.step, time.monotonic()

    def _restore(self, checkpoint: Checkpoint) -> None:
        self.step, self.pairs = checkpoint.step, checkpoint.state["pairs"]
        self.positions = {name: Position(*place) for name, place in checkpoint.state["positions"].items()}
        self.trainer.network.load_state_dict(checkpoint.network)
        self.trainer.updater.load(checkpoint.optimizer)
        if checkpoint.state["scaler"]:
            self.trainer.updater.scaler.load_state_dict(checkpoint.state["scaler"])
        if self.leads:
            note(f"resuming from the checkpoint of step {self.step}")


@contextmanager
def _stop_requests() -> Iterator[Event]:
    """Turns SIGTERM and Ctrl-C into a request that is honoured between steps."""
    stop = Event()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
