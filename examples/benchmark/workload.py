"""What the benchmark knows about one thing to time."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn

Call = Callable[[], object]
Tensors = Sequence[Tensor]
# Makes other ways to do the work, or bounds on it, from a workload's inputs and outputs.
Baselines = Callable[[Tensors, Tensors], Mapping[str, Call]]


@dataclass(frozen=True)
class Workload:
    name: str
    make_module: Callable[[], nn.Module]
    make_inputs: Callable[[], Tensors]
    dtype: torch.dtype = torch.float16
    # The relative L2 error that our outputs may have.
    tolerance: float = 2e-3
    # Nodes in ONNX's text syntax, from x0, x1… and the module's parameters to y0, y1….
    # Without them the module goes through PyTorch's exporter, which takes seconds.
    onnx: str = ""
    # In place of ONNX: an aotpack.toml whose [program] calls the user's own kernels.
    program: str = ""
    # Changes the exported file in place.
    rewrite: Callable[[Path], None] = lambda path: None
    # Ranges for the leading axes of every input, if the package is to be dynamic.
    # An empty one is left to the build.
    dims: Mapping[str, str] = field(default_factory=dict)
    # Flags of `aotpack build` whose effect is measured, each in a package of its own.
    variants: Sequence[str] = ()
    # The contenders, other than our C++ engine, that it makes sense to time.
    rivals: Sequence[str] = ()
    baselines: Baselines = lambda inputs, outputs: {}

    def module(self, device: str) -> nn.Module:
        """The same weights in every process and on every device."""
        with torch.device(device):
            module = self.make_module()
        module.eval().requires_grad_(False)
        for name, tensor in module.state_dict().items():
            if tensor.is_floating_point():
                tensor.copy_(_random_weight(name, tensor.shape))
        return module.to(self.dtype)

    def inputs(self, device: str) -> list[Tensor]:
        with torch.device(device):
            return [x.to(self.dtype) if x.is_floating_point() else x for x in self.make_inputs()]


class Function(nn.Module):
    """A function of some inputs and then of named parameters, which are given by their shapes."""

    def __init__(self, function: Callable[..., Tensor | Tensors], **shapes: Sequence[int]) -> None:
        super().__init__()
        self.function = function
        for name, shape in shapes.items():
            self.register_parameter(name, nn.Parameter(torch.empty(shape)))

    def forward(self, *inputs: Tensor) -> Tensor | Tensors:
        return self.function(*inputs, *self.parameters())


def as_list(result: Tensor | Tensors) -> list[Tensor]:
    return [result] if isinstance(result, Tensor) else list(result)


def _random_weight(name: str, shape: torch.Size) -> Tensor:
    """Fresh models have biases of 0 and scales of 1, which a compiler could fold away."""
    generator = torch.Generator().manual_seed(zlib.crc32(name.encode()))
    weight = torch.empty(shape, device="cpu")
    if name.endswith(("bias", "running_mean")):
        return weight.normal_(std=0.05, generator=generator)
    if len(shape) == 1:
        return weight.uniform_(0.5, 1.0, generator=generator)
    return weight.normal_(std=math.prod(shape[1:]) ** -0.5, generator=generator)
