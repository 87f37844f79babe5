"""Runs the training loop, which decides when to log, to checkpoint and to stop, and how to resume."""

import math
import time
from contextlib import closing
from functools import partial
from threading import Event
from typing import NoReturn

import torch

from common.errors import InputError, StageError, TransientError
from common.events import note
from common.job import BEST, RESUME, Counts, Job
from common.stopping import GRACE_SECONDS, deferred_stop
from model.data.chains import PairSource, StreamPosition
from model.data.loader import Loader
from model.training.background import BackgroundWriter
from model.training.checkpoints import CHECKPOINTS, Checkpoint, load_checkpoint, save_checkpoint, snapshot
from model.training.distributed import require_same_step
from model.training.heldout import BestWeights, HeldoutSet
from model.training.monitor import MIN_CONTEXT_GAIN, LogRecord, Monitor
from model.training.overfitting import HeldoutTrend
from model.training.trainer import Trainer, TrainSpec
from model.training.validation import ValidationSet


class TrainingLoop:
    """Trains a network for the configured number of steps, resuming from the latest checkpoint if there is one."""

    def __init__(
        self,
        job: Job,
        spec: TrainSpec,
        trainer: Trainer,
        weights: list[tuple[PairSource, float]],
        heldout: HeldoutSet,
        validation: ValidationSet,
    ) -> None:
        self.job = job
        self.spec = spec
        self.trainer = trainer
        self.weights = weights
        self.heldout = heldout
        self.validation = validation
        self.settings = trainer.settings
        self.hardware = trainer.hardware
        self.folder = f"{job.work}/{CHECKPOINTS}"
        self.step = 0
        self.pairs = 0
        self.positions: dict[str, StreamPosition] = {}
        # The totals restored from a checkpoint. If the checkpoint lacks one, that total is unknown and is not reported.
        self._earlier_totals: dict[str, float] = {"tokens": 0, "training_seconds": 0.0}
        self._warned_of_overfitting = False
        curves = self._resume()
        require_same_step(self.hardware, self.step)
        self.monitor = Monitor(job.logs, self.settings.steps, self.step, self.pairs, curves)
        self._checkpoint_writer = BackgroundWriter()
        self._best_writer = BackgroundWriter()
        self.best = BestWeights(f"{job.output}/{BEST}", spec.save, self._best_writer)
        self._saved_step = self.step
        self._saved_at = time.monotonic()
        self._began = time.monotonic()

    def run(self) -> Counts:
        rank = self.hardware.rank
        world_size = self.hardware.world_size
        loader = Loader(self.weights, self.trainer.batcher, self.settings, self.step, self.positions, rank, world_size)
        with closing(loader), deferred_stop() as stop:
            try:
                while self.step < self.settings.steps:
                    with self.monitor.waiting_for_data():
                        step = next(loader)
                    self.trainer.step_or_explain(self.step, step, self.spec.section)
                    self.step += 1
                    self.pairs += step.pairs
                    self.positions = step.positions
                    self._after_step(stop)
                self._finish()
            finally:
                self._wait_for_writes()
            self.hardware.barrier()
            return self._counts()

    def _counts(self) -> Counts:
        counts: Counts = {"steps": self.step, "pairs": self.pairs, "passes": self._passes(), **self._totals()}
        counts |= self.heldout.measure(self.trainer.network)
        if "perplexity" in counts:
            # Only rank 0 tracks the best weights, but every rank returns the counts.
            best = [self.best.step, self.best.perplexity] if self.hardware.is_main else [0, 0]
            best_step, best_perplexity = self.hardware.all_reduce(torch.tensor(best, dtype=torch.float64)).tolist()
            trend = HeldoutTrend(self._passes(), self.step, counts["perplexity"], int(best_step), best_perplexity)
            if trend.is_overfitting:
                counts["overfitting"] = trend.summary()
        return counts

    def _passes(self) -> float:
        return self.pairs / sum(source.pairs for source, _ in self.weights)

    def _totals(self) -> dict[str, float]:
        """Returns the token count and training time since step 0. The token count is current only after `_log`."""
        in_this_process = {"tokens": self.trainer.tokens, "training_seconds": time.monotonic() - self._began}
        return {name: round(earlier + in_this_process[name], 3) for name, earlier in self._earlier_totals.items()}

    def _after_step(self, stop: Event) -> None:
        settings = self.settings
        is_last_step = self.step == settings.steps
        # Sum the processes' votes, so that all of them stop or save together. A CPU tensor avoids a GPU sync.
        votes = torch.tensor([stop.is_set(), self._is_checkpoint_overdue()]).int()
        stopping, overdue = self.hardware.all_reduce(votes).tolist()
        saving = overdue or self.step % settings.checkpoint_steps == 0
        evaluating = is_last_step or self.step % settings.heldout_steps == 0
        if stopping or saving or evaluating or self.step % settings.log_steps == 0:
            self._log(evaluating, check_weights=stopping or saving or evaluating)
            if evaluating and not is_last_step:
                self._stop_if_context_is_ignored()
            if saving and not stopping:
                self._save(self.folder)
            self.monitor.start_interval(self.pairs)
        if self.hardware.is_main:
            self.monitor.advance()
        if stopping:
            self._stop(was_asked=stop.is_set())

    def _is_checkpoint_overdue(self) -> bool:
        is_idle = self.hardware.is_main and not self._checkpoint_writer.is_busy()
        return is_idle and time.monotonic() - self._saved_at >= self.settings.checkpoint_seconds

    def _stop(self, was_asked: bool) -> NoReturn:
        """Writes a final checkpoint and raises. Skips the write if it would take longer than GRACE_SECONDS."""
        writer = self._checkpoint_writer
        # A write that is still in progress must finish first, which doubles the estimate.
        seconds_needed = writer.seconds * (2 if writer.is_busy() else 1)
        if any(self.hardware.all_gather(seconds_needed > GRACE_SECONDS)):
            outcome = (
                f"keeping the checkpoint of step {self._saved_step}, because a new one would take too long to write"
            )
        else:
            self._save(self.folder)
            outcome = "after saving a checkpoint"
        self._wait_for_writes()
        self.hardware.barrier()
        if was_asked:
            raise StageError(f"Stopped at step {self.step}, {outcome}. Run the same command again to resume.")
        raise TransientError(f"Another training process was stopped at step {self.step}, {outcome}.")

    def _stop_if_context_is_ignored(self) -> None:
        steps_without_gain = self.hardware.all_gather(self.monitor.steps_without_context_gain())[0]
        if 0 < self.settings.patience <= steps_without_gain:
            self._save(self.folder)
            self._wait_for_writes()
            self.hardware.barrier()
            raise StageError(
                f"Stopped at step {self.step}, after saving a checkpoint: the context gain has been below "
                f"{MIN_CONTEXT_GAIN} nats per token for {steps_without_gain:,} steps, so the network is not learning "
                "to use its context. Check that the sentences of the training text are in order, and compare the "
                "network and optimizer settings with docs/method.md. "
                f"To continue from this checkpoint anyway, add --set {self.spec.section}.patience=0."
            )

    def _log(self, evaluating: bool, check_weights: bool) -> None:
        loss = self.trainer.read_loss()
        speed = self.monitor.speed(self.pairs)
        if not math.isfinite(loss) or (check_weights and not self.trainer.is_finite()):
            kept = f"The checkpoint of step {self._saved_step} is kept in {self.folder}. " if self._saved_step else ""
            raise StageError(
                f"Training diverged: the loss is not finite at or before step {self.step}. {kept}"
                "Lower the learning rate or the gradient clipping threshold."
            )
        if self.hardware.is_main:
            network = self.trainer.network
            metrics = self.heldout.measure(network) | self.validation.measure(network) if evaluating else {}
            self.monitor.record(self.step, {"loss": loss, **speed, **metrics})
            if "perplexity" in metrics:
                self.best.update(self.step, metrics["perplexity"])
                self._warn_if_overfitting(metrics["perplexity"])
            if evaluating:
                self.monitor.save()

    def _warn_if_overfitting(self, perplexity: float) -> None:
        trend = HeldoutTrend(self._passes(), self.step, perplexity, self.best.step, self.best.perplexity)
        if trend.is_overfitting and not self._warned_of_overfitting:
            note(trend.warning(self.spec.section, self.best.folder))
            self._warned_of_overfitting = True

    def _save(self, folder: str) -> None:
        """Starts writing a checkpoint from rank 0, once all ranks have finished the step."""
        require_same_step(self.hardware, self.step)
        if self.hardware.is_main:
            optimizers = self.trainer.optimizers
            state = {
                "pairs": self.pairs,
                "positions": self.positions,
                "optimizer": self.settings.optimizer,
                "sources": self._source_sizes(),
                "data_fraction": self.settings.data_fraction,
                "totals": self._totals(),
                "warned_of_overfitting": self._warned_of_overfitting,
                "scaler": optimizers.scaler.state_dict(),
                "curves": list(self.monitor.points),
            }
            checkpoint = Checkpoint(
                step=self.step,
                network=snapshot(self.trainer.network.state_dict()),
                optimizer=snapshot(optimizers.state_dict()),
                state=state,
            )
            self._checkpoint_writer.submit(partial(save_checkpoint, folder, checkpoint))
            self.monitor.save()
        self._saved_step = self.step
        self._saved_at = time.monotonic()

    def _wait_for_writes(self) -> None:
        self._checkpoint_writer.wait()
        self._best_writer.wait()

    def _finish(self) -> None:
        if self.step:
            self._save(f"{self.job.output}/{RESUME}")
        if self.hardware.is_main:
            self.spec.save(self.job.output)
            self.best.report_if_best_is_not_last(self.step)

    def _resume(self) -> list[LogRecord]:
        """Restores the latest checkpoint, if there is one, and returns its curves."""
        latest = load_checkpoint(f"{self.job.output}/{RESUME}") or load_checkpoint(self.folder)
        if not (checkpoint := latest or self._checkpoint_to_continue()):
            return []
        self.step = checkpoint.step
        self.pairs = checkpoint.state["pairs"]
        self._earlier_totals = checkpoint.state["totals"]
        # With `continue_from`, warn again even if the earlier model's training already warned.
        self._warned_of_overfitting = bool(latest) and checkpoint.state["warned_of_overfitting"]
        self.positions = {name: StreamPosition(*position) for name, position in checkpoint.state["positions"].items()}
        self.trainer.network.load_state_dict(checkpoint.network)
        self.trainer.optimizers.load_state_dict(checkpoint.optimizer)
        if checkpoint.state["scaler"]:
            self.trainer.optimizers.scaler.load_state_dict(checkpoint.state["scaler"])
        note(f"resuming from the checkpoint of step {self.step}")
        return checkpoint.state["curves"]

    def _checkpoint_to_continue(self) -> Checkpoint | None:
        """Returns the last checkpoint of the model that `continue_from` names, or None if it cannot be resumed."""
        if not (model_folder := self.job.inputs.get("continued")):
            return None
        checkpoint = load_checkpoint(f"{model_folder}/{RESUME}")
        steps = self.settings.steps
        if not checkpoint:
            reason = f"has no {RESUME}/ folder"
        elif checkpoint.state["optimizer"] != self.settings.optimizer:
            reason = f"was trained with {checkpoint.state['optimizer']}"
        elif (
            checkpoint.state["sources"] != self._source_sizes()
            or checkpoint.state["data_fraction"] != self.settings.data_fraction
        ):
            reason = "was trained on other text"
        elif checkpoint.step >= steps and steps < self.spec.settings.steps:
            raise InputError(
                f"{model_folder} has already been trained for {self.spec.section}.max_epochs = "
                f"{self.settings.max_epochs:g} epochs. Set {self.spec.section}.max_epochs to the new, larger total."
            )
        elif checkpoint.step >= steps:
            raise InputError(
                f"{model_folder} has already been trained for {checkpoint.step} steps, and {self.spec.section}.steps = "
                f"{steps} includes those steps. Set {self.spec.section}.steps to the new, larger total."
            )
        else:
            return checkpoint
        note(f"{model_folder} {reason}, so its weights are trained for all {steps} steps with a new optimizer")
        return None

    def _source_sizes(self) -> dict[str, list[int]]:
        return {source.name: [source.pairs, source.chains] for source, _ in self.weights}
