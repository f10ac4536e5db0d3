# mypy: allow-untyped-decorators
"""Kernels that each exercise one thing that the helper reads."""

import triton
import triton.language as tl


@triton.heuristics(
    {"BLOCK": lambda a: triton.next_power_of_2(a["x"].size(-1)), "EVEN": lambda a: a["n"] % 16 == 0}
)
@triton.jit
def heuristic(
    x: tl.tensor, y: tl.tensor, n: int, step: int, BLOCK: tl.constexpr, EVEN: tl.constexpr
) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i * step, i < n), i < n)


@triton.jit
def device_descriptor(x: tl.tensor, y: tl.tensor, rows: tl.int64) -> None:
    tile = tl.make_tensor_descriptor(x, [rows.to(tl.int32), 64], [64, 1], [8, 64])
    tl.store(y + tl.arange(0, 64), tl.sum(tile.load([0, 0]), 0))


@triton.jit
def five_dimensions(x: tl.tensor_descriptor, y: tl.tensor_descriptor) -> None:
    y.store([0, 0, 0, 0, 0], x.load([0, 0, 0, 0, 0]))


@triton.autotune([triton.Config({}, pre_hook=print)], key=[])
@triton.jit
def config_hook(x: tl.tensor, y: tl.tensor) -> None:
    pass


@triton.autotune([triton.Config({})], key=[], post_hook=print)
@triton.jit
def tuner_hook(x: tl.tensor, y: tl.tensor) -> None:
    pass


@triton.autotune([triton.Config({"waves_per_eu": 2}, num_warps=2, maxnreg=32)], key=[])
@triton.jit
def two_vendors(x: tl.tensor, y: tl.tensor) -> None:
    tl.static_assert(tl.target_info.is_cuda() or tl.target_info.is_hip())
    tl.store(y, tl.load(x))


@triton.jit
def not_a_power_of_two() -> tl.tensor:
    return tl.arange(0, 3)


@triton.jit
def mistaken(x: tl.tensor, y: tl.tensor) -> None:
    tl.store(y + not_a_power_of_two(), 0)


def fitting(configs: list[triton.Config], _: object, **kwargs: int) -> list[triton.Config]:
    return [
        c for c in configs if c.kwargs["BLOCK"] == kwargs["n"] * kwargs["SCALE"] * kwargs["TWO"]
    ]


BLOCKS = [triton.Config({"BLOCK": block}) for block in (16, 32, 64)]


@triton.heuristics({"TWO": lambda _: 2})
@triton.autotune(BLOCKS, key=[], prune_configs_by={"early_config_prune": fitting})
@triton.jit
def pruned(
    x: tl.tensor, y: tl.tensor, n: int, SCALE: tl.constexpr, TWO: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    pass


@triton.autotune(BLOCKS, key=[], prune_configs_by={"early_config_prune": lambda c, _: c[1:2]})
@triton.jit
def pruned_without_keywords(x: tl.tensor, y: tl.tensor, BLOCK: tl.constexpr) -> None:
    pass
