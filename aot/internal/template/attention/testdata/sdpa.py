"""Times each back end of PyTorch's scaled_dot_product_attention as BenchmarkAttention times ours.

Usage: sdpa.py BATCH_HEADS_LENGTH_HEADSIZE_MASK...
"""

import statistics
import sys
from collections.abc import Iterator

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

LAUNCHES = 10
BACKENDS = (SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION)


def microseconds(graph: torch.cuda.CUDAGraph, replays: int) -> float:
    start, end = torch.Event("cuda", enable_timing=True), torch.Event("cuda", enable_timing=True)
    start.record()
    for _ in range(replays):
        graph.replay()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) * 1000 / replays / LAUNCHES


def times(workload: str) -> Iterator[str]:
    *sizes, mask = workload.split("_")
    batch, heads, length, head_size = map(int, sizes)
    qkv = 1.5 * torch.randn(3, batch, length, heads, head_size, device="cuda", dtype=torch.half)
    q, k, v = qkv.transpose(2, 3)
    bias = torch.randn(batch, 1, 1, length).to(q) if mask == "keys" else None
    for backend in BACKENDS:
        if backend == SDPBackend.FLASH_ATTENTION and bias is not None:
            continue
        graph = torch.cuda.CUDAGraph()
        with sdpa_kernel(backend):
            scaled_dot_product_attention(q, k, v, bias, is_causal=mask == "causal")
            with torch.cuda.graph(graph):
                for _ in range(LAUNCHES):
                    scaled_dot_product_attention(q, k, v, bias, is_causal=mask == "causal")
        graph.replay()
        replays = max(1, int(300 / microseconds(graph, 1)))
        median = statistics.median(microseconds(graph, replays) for _ in range(5))
        yield f"{backend.name.removesuffix('_ATTENTION').lower()} {median:.2f} us"


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(name, *times(name), sep="\t", flush=True)
