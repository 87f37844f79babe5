"""Detects overfitting: many passes over the training text, and a held-out loss that has risen from its minimum."""

from dataclasses import dataclass

# With fewer passes, a rising loss is more likely to come from the learning rate than from repeated text.
MIN_PASSES = 3
# A smaller relative rise in perplexity counts as noise.
MIN_RISE = 0.02


@dataclass(frozen=True)
class HeldoutTrend:
    """Compares the latest held-out perplexity with the lowest one."""

    passes: float
    step: int
    perplexity: float
    best_step: int
    best_perplexity: float

    @property
    def is_overfitting(self) -> bool:
        return self.passes >= MIN_PASSES and self.perplexity > self.best_perplexity * (1 + MIN_RISE)

    def summary(self) -> str:
        return (
            f"held-out perplexity rose from {self.best_perplexity:.1f} at step {self.best_step} to "
            f"{self.perplexity:.1f} at step {self.step}, after {self.passes:.1f} passes over the training text"
        )

    def warning(self, section: str, best_folder: str) -> str:
        return (
            f"warning: the network is overfitting: {self.summary()}. Lower {section}.steps, train on more text, or "
            f"use the weights in {best_folder}"
        )
