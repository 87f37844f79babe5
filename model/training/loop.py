"""The training loop: when to log, to checkpoint and to stop, and how to resume."""

import math
import time
from contextlib import closing
from threading import Event

import torch

from common.errors import InputError, PassingError, StageError
from common.events import note
from common.job import BEST, RESUME, Counts, Job
from common.stopping import deferred_stop
from model.data.chains import Position, Source
from model.data.loader import Loader
from model.training.checkpoints import CHECKPOINTS, Checkpoint, load_checkpoint, save_checkpoint
from model.training.heldout import BestWeights, Heldout
from model.training.monitor import Monitor, Point
from model.training.team import require_same_step
from model.training.trainer import Trainee, Trainer


class TrainingLoop:
    def __init__(
        self, job: Job, trainee: Trainee, trainer: Trainer, weights: list[tuple[Source, float]], heldout: Heldout
    ) -> None:
        self.job, self.trainee, self.trainer, self.weights, self.heldout = job, trainee, trainer, weights, heldout
        self.settings, self.hardware = trainer.settings, trainer.hardware
        self.folder = f"{job.work}/{CHECKPOINTS}"
        self.step, self.pairs = 0, 0
        self.positions: dict[str, Position] = {}
        curves = self._resume()
        require_same_step(self.hardware, self.step)
        self.monitor = Monitor(job.logs, self.settings.steps, self.step, self.pairs, curves)
        self.best = BestWeights(f"{job.output}/{BEST}", trainee.save)
        self._saved_step, self._saved_at = self.step, time.monotonic()

    def run(self) -> Counts:
        rank, world = self.hardware.rank, self.hardware.world
        loader = Loader(self.weights, self.trainer.batcher, self.settings, self.step, self.positions, rank, world)
        with closing(loader), deferred_stop() as stop:
            while self.step < self.settings.steps:
                with self.monitor.waiting_for_data():
                    step = next(loader)
                self.trainer.step_or_explain(self.step, step, self.trainee.section)
                self.step, self.pairs, self.positions = self.step + 1, self.pairs + step.pairs, step.positions
                self._look_up(stop)
            self._finish()
            return {"steps": self.step, "pairs": self.pairs, **self.heldout.measure(self.trainer.network)}

    def _look_up(self, stop: Event) -> None:
        settings, last = self.settings, self.step == self.settings.steps
        overdue = time.monotonic() - self._saved_at >= settings.checkpoint_seconds
        # All processes must decide alike. This sum is on the host, so the device runs on.
        stopping, overdue = self.hardware.total(torch.tensor([stop.is_set(), overdue]).int()).tolist()
        saving = stopping or overdue or self.step % settings.checkpoint_steps == 0
        measuring = last or self.step % settings.heldout_steps == 0
        if saving or measuring or self.step % settings.log_steps == 0:
            self._log(measuring, thorough=saving or measuring)
            if saving:
                self._save(self.folder)
            self.monitor.start_interval(self.pairs)
        if self.hardware.leads:
            self.monitor.advance()
        if stop.is_set() and stopping:
            raise StageError(f"Stopped at step {self.step}, after a checkpoint. The same command resumes.")
        if stopping:
            raise PassingError(f"Another training process was stopped at step {self.step}, after a checkpoint.")

    def _log(self, measuring: bool, thorough: bool) -> None:
        loss = self.trainer.read_loss()
        speed = self.monitor.speed(self.pairs)
        if not math.isfinite(loss) or (thorough and not self.trainer.is_finite()):
            kept = f"The checkpoint of step {self._saved_step} is kept in {self.folder}. " if self._saved_step else ""
            raise StageError(
                f"The loss is not finite by step {self.step}: training diverged. {kept}"
                "Lower the learning rate or the gradient clip."
            )
        if self.hardware.leads:
            quality = self.heldout.measure(self.trainer.network) if measuring else {}
            self.monitor.record(self.step, {"loss": loss, **speed, **quality})
            if quality:
                self.best.offer(self.step, quality["perplexity"])
            if measuring:
                self.monitor.save()

    def _save(self, folder: str) -> None:
        """The first process writes once all have finished the step, and none goes on until it has."""
        require_same_step(self.hardware, self.step)
        if self.hardware.leads:
            updater = self.trainer.updater
            state = {
                "pairs": self.pairs,
                "positions": self.positions,
                "optimizer": self.settings.optimizer,
                "sources": self._source_sizes(),
                "scaler": updater.scaler.state_dict(),
                "curves": self.monitor.points,
            }
            save_checkpoint(folder, Checkpoint(self.step, self.trainer.network.state_dict(), updater.state(), state))
            self.monitor.save()
        self.hardware.wait_for_all()
        self._saved_step, self._saved_at = self.step, time.monotonic()

    def _finish(self) -> None:
        if self.step:
            self._save(f"{self.job.output}/{RESUME}")
        if self.hardware.leads:
            self.trainee.save(self.job.output)
            self.best.mention_unless_at(self.step)
        self.hardware.wait_for_all()

    def _resume(self) -> list[Point]:
        """Takes up the latest state that there is, and returns its curves."""
        unfinished = load_checkpoint(f"{self.job.output}/{RESUME}") or load_checkpoint(self.folder)
        if not (checkpoint := unfinished or self._state_to_continue()):
            return []
        self.step, self.pairs = checkpoint.step, checkpoint.state["pairs"]
        self.positions = {name: Position(*place) for name, place in checkpoint.state["positions"].items()}
        self.trainer.network.load_state_dict(checkpoint.network)
        self.trainer.updater.load(checkpoint.optimizer)
        if checkpoint.state["scaler"]:
            self.trainer.updater.scaler.load_state_dict(checkpoint.state["scaler"])
        note(f"resuming from the checkpoint of step {self.step}")
        return checkpoint.state["curves"]

    def _state_to_continue(self) -> Checkpoint | None:
        """The last state of the model that `continue_from` names, if this training can go on from it."""
        if not (earlier := self.job.inputs.get("continued")):
            return None
        checkpoint, steps = load_checkpoint(f"{earlier}/{RESUME}"), self.settings.steps
        if not checkpoint:
            obstacle = f"has no {RESUME}/ folder"
        elif checkpoint.state["optimizer"] != self.settings.optimizer:
            obstacle = f"was trained with {checkpoint.state['optimizer']}"
        elif checkpoint.state["sources"] != self._source_sizes():
            obstacle = "was trained on other text"
        elif checkpoint.step >= steps:
            raise InputError(
                f"{earlier} has taken {checkpoint.step} steps, and {self.trainee.section}.steps = {steps} "
                "counts those too. Set it to the new total."
            )
        else:
            return checkpoint
        note(f"{earlier} {obstacle}, so its weights take all {steps} steps with a new optimizer")
        return None

    def _source_sizes(self) -> dict[str, list[int]]:
        return {source.name: [source.pairs, source.chains] for source, _ in self.weights}
