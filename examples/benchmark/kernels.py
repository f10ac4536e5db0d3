"""Workloads that should compile to one kernel or two."""

import importlib
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from .models import RIVALS
from .workload import Call, Function, Tensors, Workload

Shape = Sequence[int]

_TRITON_EXAMPLE = Path(__file__).resolve().parents[1] / "triton-tma"


def copy(inputs: Tensors, outputs: Tensors) -> Mapping[str, Call]:
    """A device copy that reads and writes as many bytes in all as the workload must."""
    size = sum(x.nbytes for x in [*inputs, *outputs]) // 2
    source = torch.randint(256, (size,), dtype=torch.uint8, device=inputs[0].device)
    return {"copy": partial(torch.empty_like(source).copy_, source)}


def fill(inputs: Tensors, outputs: Tensors) -> Mapping[str, Call]:
    return {"fill": partial(torch.empty_like(outputs[0]).fill_, 1.5)}


def operators(tiny: bool) -> list[Workload]:
    """The three small workloads that, like the models, go through PyTorch's exporter."""
    n = _scaler(tiny)
    return [
        Workload(
            "rmsnorm-2048x32768",
            lambda: nn.RMSNorm(n(32768), eps=1e-6),
            _normal((n(2048), n(32768))),
            rivals=RIVALS,
            baselines=copy,
        ),
        Workload(
            "broadcast-8192x8192",
            lambda: Function(lambda x, y: x[::2, None] + y[None, ::4]),
            _normal((n(16384),), (n(32768),)),
            rivals=RIVALS,
            baselines=fill,
        ),
        Workload(
            "linear-gelu-4096",
            lambda: nn.Sequential(nn.Linear(n(4096), n(4096)), nn.GELU()),
            _normal((n(4096), n(4096))),
            rivals=RIVALS,
        ),
    ]


def memory(tiny: bool) -> list[Workload]:
    """Kernels that memory bounds, against a copy, and with the passes that serve them off."""
    n = _scaler(tiny)
    case = partial(_case, baselines=copy)
    rows, long_rows = (n(16384), n(4096)), (n(2048), n(32768))
    untiled = ("--disable tiling", "--disable tma")
    looped = ("--disable persistent-reductions",)

    def layer_norm(name: str, shape: Shape) -> Workload:
        return case(
            name,
            "y0 = LayerNormalization(x0, weight, bias)",
            lambda x, weight, bias: functional.layer_norm(x, shape[1:], weight, bias),
            [shape],
            {"weight": shape[1:], "bias": shape[1:]},
            variants=looped,
        )

    def softmax(name: str, shape: Shape) -> Workload:
        return case(name, "y0 = Softmax(x0)", lambda x: x.softmax(-1), [shape], variants=looped)

    def permute(name: str, shape: Shape, order: list[int]) -> Workload:
        nodes = f"y0 = Transpose<perm = {order}>(x0)"
        return case(name, nodes, lambda x: x.permute(order).contiguous(), [shape], variants=untiled)

    return [
        *(w for w in operators(tiny) if w.baselines in (copy, fill)),
        case(
            "bias-gelu-16384x4096",
            "sum = Add(x0, bias)  y0 = Gelu(sum)",
            lambda x, bias: functional.gelu(x + bias),
            [rows],
            {"bias": rows[1:]},
        ),
        layer_norm("layernorm-16384x4096", rows),
        layer_norm("layernorm-2048x32768", long_rows),
        softmax("softmax-16384x4096", rows),
        softmax("softmax-2048x32768", long_rows),
        permute("transpose-8192x8192", (n(8192), n(8192)), [1, 0]),
        permute("nchw-nhwc-64x256x56x56", (1 if tiny else 64, n(256), 56, 56), [0, 2, 3, 1]),
        case(
            "column-sum-16384x4096",
            "axes = Constant<value_ints = [0]>()  y0 = ReduceSum<keepdims = 0>(x0, axes)",
            lambda x: x.sum(0),
            [rows],
        ),
        _eight_small_operations(),
    ]


def _eight_small_operations() -> Workload:
    names = ["Relu", "Tanh", "Sigmoid", "Exp", "Neg", "Abs", "Sin", "Erf"]
    functions = [getattr(torch, name.lower()) for name in names]
    return _case(
        "eight-small-operations",
        "\n".join(f"y{k} = {name}(x{k})" for k, name in enumerate(names)),
        lambda *inputs: [function(x) for function, x in zip(functions, inputs, strict=True)],
        [(1000 + 700 * k,) for k in range(len(names))],
        variants=("--disable combo",),
    )


def maths(tiny: bool) -> list[Workload]:
    """Float32 functions, on few enough values to stay in the cache, so that arithmetic shows."""
    count = 1 << (10 if tiny else 22)

    def within(bound: float) -> Tensor:
        return torch.empty(count).uniform_(-bound, bound)

    table: dict[str, tuple[str, Callable[..., Tensor], Callable[[], Tensors]]] = {
        "exp": ("Exp(x0)", torch.exp, lambda: [within(20)]),
        "log": ("Log(x0)", torch.log, lambda: [within(20).exp()]),
        "tanh": ("Tanh(x0)", torch.tanh, lambda: [within(5)]),
        "sigmoid": ("Sigmoid(x0)", torch.sigmoid, lambda: [within(20)]),
        "gelu": ("Gelu(x0)", functional.gelu, lambda: [within(3)]),
        "divide": ("Div(x0, x1)", torch.div, lambda: [within(20), within(5).exp()]),
        "sqrt": ("Sqrt(x0)", torch.sqrt, lambda: [within(20).exp()]),
    }
    return [
        Workload(
            name,
            partial(Function, function),
            inputs,
            dtype=torch.float32,
            tolerance=1e-3,
            onnx=f"y0 = {node}",
            variants=("--fast-math",),
        )
        for name, (node, function, inputs) in table.items()
    ]


def gemm(tiny: bool) -> list[Workload]:
    """Plain products of an input and a weight. Eager PyTorch stands for cuBLAS."""
    n = _scaler(tiny)
    shapes = [
        *[(1, 4096, 4096), (16, 4096, 4096), (77, 1000, 1000), (128, 768, 3072)],
        *[(128, 3072, 768), (512, 50257, 768), (1000, 1001, 1003), (1024, 1024, 1024)],
        *[(2048, 11008, 4096), (4096, 768, 768), (4096, 4096, 4096), (8192, 8192, 2048)],
    ]
    return [
        _case(
            f"gemm-{rows}x{columns}x{depth}",
            "y0 = Gemm<transB = 1>(x0, weight)",
            functional.linear,
            [(n(rows), n(depth))],
            {"weight": (n(columns), n(depth))},
            variants=("--disable tma",),
            rivals=("eager",),
        )
        for rows, columns, depth in shapes
    ]


def float8(tiny: bool) -> list[Workload]:
    """A product of quantized operands. Its time includes quantizing the input."""
    size, scale = _scaler(tiny)(4096), 2**-6
    nodes = f"""
        scale = Constant<value_float = {scale}>()
        half_scale = Cast<to = 10>(scale)
        x8 = QuantizeLinear<output_dtype = 17>(x0, half_scale)
        w8 = QuantizeLinear<output_dtype = 17>(weight, half_scale)
        x = DequantizeLinear(x8, half_scale)
        w = DequantizeLinear(w8, half_scale)
        y0 = Gemm<transB = 1>(x, w)
    """

    def rounded(x: Tensor) -> Tensor:
        return (x / scale).clamp(-448, 448).to(torch.float8_e4m3fn).to(x.dtype) * scale

    return [
        _case(
            "float8-4096x4096x4096",
            nodes,
            lambda x, weight: functional.linear(rounded(x), rounded(weight)),
            [(size, size)],
            {"weight": (size, size)},
            # Hopper sums float8 products in fewer bits than float32 has.
            tolerance=1e-2,
            variants=("--disable float8-matmuls",),
        )
    ]


def attention(tiny: bool) -> list[Workload]:
    """Attention against each of PyTorch's fused back ends."""

    def case(batch: int, heads: int, length: int, size: int, causal: bool) -> Workload:
        function = partial(functional.scaled_dot_product_attention, is_causal=causal)
        workload = _case(
            f"attention-{batch}x{heads}x{length}x{size}{'-causal' * causal}",
            f"y0 = Attention<is_causal = {int(causal)}>(x0, x1, x2)",
            function,
            [(1, 2, length // 64, size) if tiny else (batch, heads, length, size)] * 3,
        )
        return replace(workload, baselines=partial(_attention_back_ends, function))

    return [
        case(32, 12, 128, 64, causal=False),
        case(8, 12, 512, 64, causal=False),
        case(8, 12, 512, 64, causal=True),
        case(2, 16, 4096, 128, causal=False),
        case(2, 16, 4096, 128, causal=True),
    ]


def _attention_back_ends(
    function: Callable[..., Tensor], inputs: Tensors, outputs: Tensors
) -> Mapping[str, Call]:
    def run(back_end: SDPBackend) -> Tensor:
        with sdpa_kernel(back_end):
            return function(*inputs)

    return {
        "sdpa-flash": partial(run, SDPBackend.FLASH_ATTENTION),
        "sdpa-cudnn": partial(run, SDPBackend.CUDNN_ATTENTION),
        "sdpa-efficient": partial(run, SDPBackend.EFFICIENT_ATTENTION),
    }


def triton(tiny: bool) -> list[Workload]:
    """A Triton matmul in a package, against the same config under Triton's own launcher."""
    size = _scaler(tiny)(4096)
    program = f"""
        name = "model"
        kernels = {json.dumps(str(_TRITON_EXAMPLE / "aotpack.toml"))}
        [program]
        inputs = ["a: float16[{size}, {size}]", "b: float16[{size}, {size}]"]
        calls = ["c = matmul(a, b)"]
        outputs = ["c"]
    """
    workload = _case("triton-matmul-4096", "", torch.matmul, [(size, size)] * 2)
    return [replace(workload, program=program, baselines=_tritons_launcher)]


def _tritons_launcher(inputs: Tensors, outputs: Tensors) -> Mapping[str, Call]:
    from triton.tools.tensor_descriptor import TensorDescriptor

    matmul = importlib.import_module("..triton-tma.tma_kernels", __package__).matmul
    config, size = matmul.configs[0].all_kwargs(), inputs[0].shape[0]
    m, n, k = (config[f"BLOCK_{axis}"] for axis in "MNK")
    descriptors = map(TensorDescriptor.from_tensor, [*inputs, *outputs], [[m, k], [k, n], [m, n]])
    launch = matmul.fn[math.ceil(size / m), math.ceil(size / n)]
    return {"triton": partial(launch, *descriptors, size, size, size, **config)}


def _case(
    name: str,
    onnx: str,
    function: Callable[..., Tensor | Tensors],
    inputs: Sequence[Shape],
    weights: Mapping[str, Shape] | None = None,
    **options: Any,
) -> Workload:
    module = partial(Function, function, **(weights or {}))
    return Workload(name, module, _normal(*inputs), onnx=onnx, **options)


def _normal(*shapes: Shape) -> Callable[[], Tensors]:
    return lambda: [torch.randn(shape) for shape in shapes]


def _scaler(tiny: bool) -> Callable[[int], int]:
    return lambda size: math.ceil(size / 64) if tiny else size
