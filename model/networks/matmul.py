"""Multiplies large matrices with the library that is fastest on this processor."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

# Use oneDNN on AMD processors with AVX-512. PyTorch runs float32 matmuls with MKL, which does not use AVX-512 on those
# processors and is half as fast.
_CPU_CAPABILITIES = torch.cpu.get_capabilities()
_PREFERS_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and "AMD" in _CPU_CAPABILITIES["cpu_name"]
    and _CPU_CAPABILITIES.get("avx512_f")
)


def fast_matmul(left: Tensor, right: Tensor) -> Tensor:
    """Returns `left @ right`. Use it only where no gradient is needed."""
    in_float32 = left.dtype == right.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if _PREFERS_ONEDNN and left.is_cpu and in_float32:
        return torch.nn.functional.linear(left.to_mkldnn(), right.T).to_dense()
    return left @ right


def lay_out_for_fast_matmul(right: Tensor) -> Tensor:
    """Returns the same matrix, in the memory order that spares `fast_matmul` a copy of its right operand."""
    return right.T.contiguous().T if _PREFERS_ONEDNN and right.is_cpu else right


class FastMatmulMode(TorchFunctionMode):
    """Routes the linear layers of a third-party model through `fast_matmul`. This is for scoring, with no gradient."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.addmm and not kwargs:
            bias, inputs, weight = args
            return fast_matmul(inputs, weight).add_(bias)
        if function is torch.nn.functional.linear and len(args) == 3:
            inputs, weight, bias = args
            outputs = fast_matmul(inputs, weight.T)
            return outputs if bias is None else outputs.add_(bias)
        return function(*args, **(kwargs or {}))
