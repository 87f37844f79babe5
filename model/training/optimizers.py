"""Turns gradients into an update: penalties, clipping, the schedule and the optimizer."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from model.hardware import Hardware
from model.settings import TrainSettings

ADADELTA_RHO = 0.999
MUON_MOMENTUM = 0.95
ADAMW_BETAS = (0.9, 0.98)
# The initial factor of loss scaling, which is used only with float16.
INITIAL_LOSS_SCALE = 1024
# The coefficients of the quintic Newton-Schulz iteration with which Muon orthogonalises an update.
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEPS = 5
# Muon's updates are scaled to the typical RMS of AdamW's, so that both optimizers can share a learning rate.
ADAMW_RMS = 0.2


def lr_factor(step: int, settings: TrainSettings) -> float:
    """Returns the fraction of the peak learning rate to use at this step: linear warm-up, then linear decay."""
    warmup = (step + 1) / max(settings.warmup_steps, 1)
    decay = (settings.steps - step) / max(settings.decay * settings.steps, 1)
    return min(1.0, warmup, decay)


class OptimizerGroup:
    """Steps a network's optimizers together. Muon updates only the hidden matrices, so it is paired with AdamW."""

    def __init__(self, network: nn.Module, settings: TrainSettings, hardware: Hardware) -> None:
        self.settings = settings
        named = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        self.weights = list(named.values())
        self.members = _create_optimizers(named, settings, hardware.dtype)
        self.scaler = torch.amp.GradScaler(
            hardware.device.type, init_scale=INITIAL_LOSS_SCALE, enabled=hardware.needs_loss_scaling()
        )

    def update(self, step: int) -> None:
        overflowed = self._unscale() if self.scaler.is_enabled() else None
        self._add_penalties()
        if self.settings.clip:
            nn.utils.clip_grad_norm_(self.weights, self.settings.clip, foreach=True)
        for optimizer in self.members:
            for group in optimizer.param_groups:
                group["lr"] = self.settings.learning_rate * lr_factor(step, self.settings)
            if overflowed is None:
                optimizer.step()
            else:
                _step_unless_overflowed(overflowed, optimizer)
            optimizer.zero_grad()

    def _unscale(self) -> Tensor:
        """Undoes loss scaling, zeroes the gradients if any overflowed, and returns whether any did.

        The result is a tensor, so that the host does not wait for the device.
        """
        for optimizer in self.members:
            self.scaler.unscale_(optimizer)
        self.scaler.update()
        gradients = [weight.grad for weight in self.weights if weight.grad is not None]
        overflowed = ~nn.utils.get_total_norm(gradients).isfinite()
        for gradient in gradients:
            gradient.masked_fill_(overflowed, 0)
        return overflowed

    @torch.no_grad()
    def _add_penalties(self) -> None:
        if self.settings.l1 or self.settings.l2:
            for weight in self.weights:
                if weight.grad is not None:
                    weight.grad.add_(weight.sign(), alpha=self.settings.l1)
                    weight.grad.add_(weight, alpha=2 * self.settings.l2)

    def state_dict(self) -> dict[str, Tensor]:
        return {
            f"{optimizer_index}.{weight_index}.{name}": value
            for optimizer_index, optimizer in enumerate(self.members)
            for weight_index, state in optimizer.state_dict()["state"].items()
            for name, value in state.items()
        }

    def load_state_dict(self, tensors: dict[str, Tensor]) -> None:
        saved = [{**optimizer.state_dict(), "state": {}} for optimizer in self.members]
        for full_name, value in tensors.items():
            optimizer_index, weight_index, name = full_name.split(".")
            saved[int(optimizer_index)]["state"].setdefault(int(weight_index), {})[name] = value
        for optimizer, state in zip(self.members, saved, strict=True):
            optimizer.load_state_dict(state)


@torch.no_grad()
def _step_unless_overflowed(overflowed: Tensor, optimizer: Optimizer) -> None:
    """Steps unless a gradient overflowed.

    After an overflow, a fused optimizer skips the step. Any other optimizer steps, and the step is then undone on the
    device.
    """
    if optimizer.defaults.get("fused"):
        optimizer.found_inf = overflowed.float()  # type: ignore[attr-defined]
        optimizer.step()
        return
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    before = {
        weight: {name: value.clone() for name, value in _updated_tensors(optimizer, weight).items()}
        for weight in weights
    }
    optimizer.step()
    for weight in weights:
        for name, value in _updated_tensors(optimizer, weight).items():
            value.copy_(torch.where(overflowed, before[weight].get(name, 0), value))


def _updated_tensors(optimizer: Optimizer, weight: Tensor) -> dict[str, Tensor]:
    """Returns the weight and its optimizer state, except Adadelta's step count, which is unused and on the CPU."""
    return {"weight": weight} | {name: value for name, value in optimizer.state[weight].items() if name != "step"}


def _create_optimizers(
    named_weights: dict[str, nn.Parameter], settings: TrainSettings, dtype: torch.dtype
) -> list[Optimizer]:
    if settings.optimizer == "adadelta":
        return [torch.optim.Adadelta(named_weights.values(), rho=ADADELTA_RHO)]
    decay = settings.weight_decay
    embeddings = [weight for name, weight in named_weights.items() if "embed" in name]
    matrices = [weight for name, weight in named_weights.items() if "embed" not in name and weight.ndim == 2]
    others = [weight for name, weight in named_weights.items() if "embed" not in name and weight.ndim != 2]
    groups = [{"params": embeddings, "weight_decay": decay}, {"params": others, "weight_decay": 0.0}]
    adamw = partial(torch.optim.AdamW, betas=ADAMW_BETAS, fused=True)
    if settings.optimizer == "muon":
        return [Muon(matrices, decay, dtype), adamw(groups)]
    return [adamw([{"params": matrices, "weight_decay": decay}, *groups])]


class Muon(Optimizer):
    """The Muon optimizer: SGD with momentum, in which each update matrix is approximately orthogonalised.

    This class replaces torch.optim.Muon, which always computes in bfloat16 and is very slow on a CPU that emulates it.
    """

    def __init__(self, matrices: list[nn.Parameter], weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__([{"params": matrices}], {"lr": 0.0, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for weight in group["params"]:
            if weight.grad is not None:
                if not self.state[weight]:
                    self.state[weight]["momentum"] = torch.zeros_like(weight)
                momentum = self.state[weight]["momentum"].lerp_(weight.grad, 1 - MUON_MOMENTUM)
                update = _orthogonalise(weight.grad.lerp(momentum, MUON_MOMENTUM), self.dtype)
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update, alpha=-group["lr"] * ADAMW_RMS * max(weight.shape) ** 0.5)


def _orthogonalise(matrix: Tensor, dtype: torch.dtype) -> Tensor:
    a, b, c = NEWTON_SCHULZ
    tall = matrix.shape[0] > matrix.shape[1]
    wide = matrix.T if tall else matrix
    wide = (wide / matrix.norm().clamp(min=1e-7)).to(dtype)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    return wide.T if tall else wide
