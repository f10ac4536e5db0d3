"""Writes programs that use each of the operators to the folder that is named."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from cases import save
from torch import Tensor, nn
from torch.utils import _pytree as pytree

aten = torch.ops.aten
Results = list[Any]

OF_ANY = """
abs atan asinh ceil cos cosh erf erfc exp exp2 expm1 floor frac neg positive reciprocal round
sign sin sinh square tanh trunc
"""
OF_FRACTIONS = "acos asin atanh log log2 log10 log1p rsqrt sqrt tan"
ACTIVATIONS = """
celu elu gelu hardshrink hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish relu relu6
selu silu softplus softshrink
"""


def pointwise(x: Tensor, n: Tensor) -> Results:
    y, unit, m = x.flip(1), x.sigmoid(), x > 0
    odd = torch.cat([x / 0, x * 0, (x * 0) / 0, x])
    return [
        [getattr(torch, name)(x) for name in OF_ANY.split()],
        [getattr(torch, name)(unit) for name in OF_FRACTIONS.split()],
        [getattr(F, name)(x * 4) for name in ACTIVATIONS.split()],
        (unit + 1).acosh(),
        n.floor(),
        n.sqrt(),
        odd.isnan(),
        odd.isinf(),
        odd.isfinite(),
        n.isfinite(),
        odd.nan_to_num(1, 2),
        aten.elu(x, 2, 3, 4),
        F.gelu(x, approximate="tanh"),
        F.softplus(x, 2, 1),
        F.threshold(x, 0.5, 3),
        F.glu(x),
        F.prelu(x, y[0, :, 0]),
        x.softmax(1),
        x.log_softmax(-1),
        aten._safe_softmax(x.masked_fill(n[:, :1] > 1, -torch.inf), 1),
        F.dropout(x, 0.5, False),
        torch.native_dropout(x, 0.5, False),
        torch.add(x, n, alpha=2),
        torch.sub(x, y, alpha=3),
        1 - x,
        x * n,
        n / 2,
        m + m.flip(1),
        m * m.flip(1),
        n + 0.5,
        x.double() * 0.1,
        (x.half() * 2).float(),
        x // 0.3,
        (n - 2) // 2,
        torch.div(n - 2, 2, rounding_mode="trunc"),
        torch.div(x, 0.3, rounding_mode="trunc"),
        torch.div(x, y, rounding_mode="floor"),
        x % 0.7,
        (n - 2) % 3,
        x.fmod(0.7),
        x**2,
        unit**y,
        2**x,
        n**2,
        torch.atan2(x, y),
        torch.atan2(x * 0, y * 0),
        torch.maximum(x, y),
        torch.min(x, y),
        x.clamp(-1, 0.5),
        x.clamp(max=y),
        x.clamp_min(0),
        x.clamp_max(0),
        n.clip(1, 2),
        torch.lerp(x, y, 0.3),
        torch.addcmul(x, y, y, value=2),
        torch.addcdiv(x, y, unit),
        n & 1,
        n | 4,
        n ^ 3,
        ~n,
        ~m,
        n << 2,
        (n - 2) >> 1,
        torch.bitwise_and(n, 2),
        torch.logical_and(x, n),
        torch.logical_or(m, n),
        torch.logical_xor(m, n),
        torch.logical_not(n),
        n == 1,
        n != 1,
        n < 1.5,
        n <= x,
        x >= y,
        m == 1,
        n.int() > n.flip(1),
        x.half() < 0.1,
        torch.where(m, x, 0),
        torch.where(m, 1, n),
        x.masked_fill(m, -torch.inf),
        x.long(),
        n.type_as(x),
        x.to(m),
        x.view(torch.int32),
    ]


def shapes(x: Tensor, n: Tensor) -> Results:
    b = x.shape[0]
    return [
        x,
        x,
        x.view(b, -1),
        x.reshape(-1, 3),
        x.flatten(1),
        x.unflatten(2, (2, -1)),
        x.view_as(n),
        x.reshape_as(n),
        x[:, :1].squeeze(),
        x[:, :1].squeeze((1, 2)),
        x.squeeze(-1),
        x.permute(2, 0, 1),
        x.transpose(0, -1),
        x[0].t(),
        x[0].T,
        x.mT,
        x.swapaxes(0, 1),
        x.movedim(0, 2),
        x[:, None].expand(-1, 2, -1, -1),
        x[:1].expand_as(x),
        x[0].broadcast_to(b, 4, 6),
        torch.broadcast_tensors(x[0], n),
        torch.meshgrid(x[0, 0], x[0, :, 0], indexing="xy"),
        x.repeat(2, 1, 1, 2),
        x.tile(2),
        x.repeat_interleave(2, 1),
        torch.cat([x, n], 1),
        torch.stack([x, x], -1),
        F.pixel_shuffle(x[..., None], 2),
        F.pixel_unshuffle(x[:, None], 2),
        F.channel_shuffle(x, 2),
        x[:, 1:, ::2],
        x[-1],
        x.narrow(2, -3, 2),
        x.split(4, 2),
        x.split([1, 3], 1),
        x.chunk(4, 2),
        x.tensor_split(4, 2),
        x.tensor_split([1, 2], 2),
        x.unbind(1),
        x.roll((1, -2), (1, 2)),
        x[0].roll(5),
        x.diff(prepend=x[..., :1]),
        x.as_strided((2, 3), (5, 2), 1),
        x.unfold(2, 3, 2),
        x.diagonal(1, 1, 2),
        x.tril(1),
        x.triu(),
        F.pad(x, (1, -1, 2, 0), value=3),
        [F.pad(x, (1, 2), mode=mode) for mode in ("reflect", "replicate", "circular")],
        aten.reflection_pad2d(x, (1, 1, 2, 0)),
        x.slice_scatter(x[..., :3], 2, step=2),
        x.select_scatter(x[:, 0], 1, -1),
        torch.zeros(b, 2),
        torch.ones_like(n),
        x.new_full((b,), 2.5),
        torch.full((2,), 0.1, dtype=torch.half).float(),
        torch.arange(b),
        torch.arange(1, 2, 0.25),
        torch.arange(b, 0, -1).float(),
        torch.linspace(0, 1, 5),
        torch.eye(3, 4),
        F.one_hot(n, 4),
        torch.scalar_tensor(b),
        x * (b // 2) + (b % 2) - b / 4,
        x[: torch.sym_max(b - 1, 1)],
        x / x.numel(),
        x[: int((b + 8) ** 0.5) - 1],
    ]


def indexing(x: Tensor, n: Tensor) -> Results:
    rows, order, m = n[0, 0], x.argsort(2), x > 0
    offsets = torch.tensor([0, 2, 2])
    return [
        F.embedding(n, x[0]),
        x.index_select(1, rows),
        x.gather(1, n),
        x[0].take_along_dim(n[0, :1], 0),
        x[:, rows],
        x[:, rows, rows - 3],
        x[..., None][:, rows, :, rows * 0],
        x[m],
        x[:, m[0]],
        x.masked_select(m),
        n.nonzero(),
        x.index_put((m,), x.new_ones(())),
        x.index_put((rows * 0, rows), x[0, 0], accumulate=True),
        x[0].put(order[0, 0], x[0, 1]),
        x.index_add(2, rows, x, alpha=2),
        x.index_copy(2, order[0, 0], x),
        x.index_fill(1, rows, 7),
        x.scatter(2, order[..., :3], x),
        x.scatter(1, n, 2.0),
        x.scatter_add(1, n, x),
        [
            x.scatter_reduce(1, n, x, how, include_self=own)
            for how in ("prod", "mean", "amax")
            for own in (True, False)
        ],
        x.masked_scatter(m, x.flip(0)),
        [F.embedding_bag(rows, x[0], offsets, mode=mode) for mode in ("sum", "mean", "max")],
        x.topk(2, 1, largest=False),
        x.sort(descending=True),
        x.sum(),
        m.sum(1),
        x.mean((0, 2), keepdim=True),
        x.prod(1),
        x.amax((1, 2)),
        x.amin(1),
        x.max(),
        x.max(1),
        x.min(2, keepdim=True),
        x.argmax(),
        x.argmin(1),
        m.any(1),
        m.all(),
        x.logsumexp(1),
        m.cumsum(1),
        x.cumprod(2),
        x.var(),
        x.std(1, unbiased=False),
        torch.var_mean(x, 2, correction=2),
        torch.std_mean(x, 1),
        [x.norm(p, 1) for p in (0, 1, 2, 3, torch.inf)],
        F.normalize(x),
        torch.cdist(x, x + 1, 1),
        F.cosine_similarity(x, x[:1]),
    ]


def layers(x: Tensor, n: Tensor) -> Results:
    w, v, image = x[0], x[0, :, 0], x[:, None] * x[0, :, :, None].sum(1)[:, :, None]
    filters, keys = image[0].reshape(4, 4, 2, 3), image[:, :2].flip(3)
    return [
        F.linear(x, w, v),
        x @ x.mT,
        w.mm(w.T),
        w.mv(w[0]),
        v.dot(v),
        x.bmm(x.mT),
        torch.addmm(v, w, w.T, beta=2, alpha=3),
        torch.baddbmm(v, x, x.mT, beta=0),
        v.outer(v),
        torch.einsum("bij,kj->bik", x, w),
        F.scaled_dot_product_attention(image, keys, keys, is_causal=True, enable_gqa=True),
        F.scaled_dot_product_attention(x, x, x, (n > 1)[..., :4] & (n[..., :1] > 0), scale=0.3),
        F.scaled_dot_product_attention(x, x, x, x[..., :4]),
        F.layer_norm(x, (4, 6)),
        torch.native_layer_norm(x, (6,), w[0], w[1], 1e-3),
        F.rms_norm(x, (6,), w[0]),
        F.group_norm(image, 2, v, v),
        F.instance_norm(image, weight=v),
        F.batch_norm(image, v, v.abs(), v, v),
        F.batch_norm(x, None, None, v, training=True),
        torch._weight_norm(w, w[:, :1]),
        F.conv1d(x, filters[..., 0], padding="same"),
        F.conv2d(image, filters[:, :2], v, 2, (1, 2), (2, 1), 2),
        F.conv2d(image[0], filters),
        F.conv3d(image[:, None], filters[:, None]),
        F.conv_transpose2d(image, filters, None, 2, 1, 1),
        F.avg_pool1d(x, 2),
        F.avg_pool2d(image, 3, 2, 1, True),
        F.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
        F.max_pool1d(x, 2),
        F.max_pool2d(image, 3, 2, 1, ceil_mode=True, return_indices=True),
        F.max_pool3d(image[:, None], 2),
        F.adaptive_avg_pool1d(x, 4),
        F.adaptive_avg_pool2d(image, 1),
        F.adaptive_avg_pool2d(image, (2, 7)),
        F.adaptive_avg_pool3d(image[:, None], 3),
        F.adaptive_max_pool2d(image, 3),
        [
            F.interpolate(image, (7, 5), mode=mode)
            for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")
        ],
        F.interpolate(image, scale_factor=1.5),
        F.interpolate(x, 9, mode="linear"),
        F.interpolate(image, scale_factor=1.7, mode="bilinear", align_corners=True),
        [
            F.interpolate(image, (3, 9), mode=mode, antialias=True)
            for mode in ("bilinear", "bicubic")
        ],
        F.grid_sample(image, image[..., :2], align_corners=False),
        F.affine_grid(x[:1, :2, :3], [1, 1, 3, 4], True),
        F.fold(F.unfold(image, 2, padding=1, stride=2), (4, 6), 2, padding=1, stride=2),
    ]


def rarer(x: Tensor, n: Tensor) -> Results:
    w, edges = x[0], torch.tensor([0.0, 1.0, 2.5])
    turns = torch.polar(w[:, :3].abs(), w[:, 3:]).unsqueeze(-2)[None, :, 0] * 2
    rows, ends = n.view(9, 8).bfloat16(), torch.tensor([2, 2, 9], dtype=torch.int32)
    experts = torch.stack([rows[:8], rows[1:], rows[1:] + 1]).mT
    pairs = torch.view_as_complex(x.reshape(-1, 4, 3, 2))
    return [
        torch.view_as_real(pairs * turns.view(1, 4, 3) + pairs),
        (w[0, :3] * torch.complex(w, w * w)[..., :3]).imag,
        x.diag_embed(1),
        w.diag(),
        w[0].diag(-1),
        x.diagonal_scatter(x[:, :, 0], 0, 1, 2),
        w.clone().as_strided_scatter(w[:2, :2], (2, 2), (7, 2)),
        torch.hstack([w[0], w[1]]),
        torch.vstack([w[0], w]),
        torch.logaddexp(x, w),
        x.sigmoid().logit(0.2),
        torch.where(n > 2),
        n.count_nonzero(1),
        F.pdist(w),
        torch.bucketize(n, edges, right=True),
        torch.searchsorted(x.sort()[0], x),
        torch.isin(n, n[0, 0, :2], invert=True),
        F.avg_pool2d(x, 2, 1, 1, divisor_override=3),
        torch.randperm(5).sort()[0],
        torch.rand_like(x).floor(),
        [f(x, n - 1.0) for f in (torch.copysign, torch.hypot)],
        torch.xlogy(n, n + x.abs()),
        torch.sinc(n / 2),
        x.sgn().ravel(),
        torch.atleast_2d(w[0]),
        x.take(n),
        n.argwhere(),
        torch.histc(x, 5, -1, 2),
        torch.histc(n.float(), 4, 0, 3),
        n.cummax(2),
        x.cummin(1),
        x.logcumsumexp(1),
        x.aminmax(dim=1),
        torch.linalg.norm(x, dim=(1, 2)),
        torch.linalg.norm(x, 3, -1, True),
        F.pairwise_distance(x, w),
        torch.vdot(w[0], w[1]),
        torch.addmv(w[:, 0], w, w[0]),
        torch.tensordot(x, w.T, ([2, 1], [0, 1])),
        F.bilinear(w[:2, :4], w[2:], x, w[0, :3]),
        torch._grouped_mm(rows, experts, ends).float(),
    ]


def spectra(x: Tensor, n: Tensor) -> Results:
    z, line = torch.fft.rfft(x, 5, norm="ortho"), x.flatten(1)
    window = torch.hann_window(5, False)
    return [
        z.abs(),
        z.permute(-1, 0, 1)[1].angle(),
        torch.fft.irfft(z * z),
        torch.fft.irfft2(z, (3, 5), norm="forward"),
        torch.view_as_real(torch.fft.ifft(z, dim=-2)),
        torch.fft.fftn(x, dim=(1, 2)).real,
        torch.fft.rfftn(x, (-1, 7), norm="forward").imag,
        torch.stft(line, 8, 3, 5, window, normalized=True, return_complex=True).abs(),
        torch.hamming_window(4),
    ]


def in_place(x: Tensor, n: Tensor) -> Results:
    y = x * 2
    early, copied = y[:, 1], y.mT.reshape(-1)
    y[:, 1:3, ::2] = 7
    y[:, 0] += x[:, 1]
    y.view(-1, 6)[:, 4].zero_()
    y.mT.tanh_()
    y.chunk(2, 2)[1].mul_(3)
    y.diagonal(0, 1, 2).fill_(5)
    y.to(y.dtype).add_(1)
    y.double().add_(1)
    y.mT.contiguous().add_(1)
    copied.neg_()
    y[n == 1] = 4
    with torch.no_grad():
        y.clamp_(max=4.5)
    with torch.autocast("cpu", enabled=False):
        z = n > 1
        z &= x > 0
    return [y, early, copied, z, y, x.clone().unsqueeze_(0), x.relu_()]


def control(x: Tensor, n: Tensor) -> Results:
    chosen = torch.cond(x[0, 0, 0] > x[0, 0, 1], lambda a: a.sin(), lambda a: a.cos(), (x,))
    count = n[0, 0, 0].item()
    torch._check(count >= 0)
    torch._check(count <= 3)
    looped = torch.while_loop(
        lambda i, a: i < n.max(), lambda i, a: (i + 1, a * x), (torch.tensor(0), x.clone())
    )
    return [chosen, x[:, :count], looped]


class Applied(nn.Module):
    def __init__(self, function: Callable[[Tensor, Tensor], Results]) -> None:
        super().__init__()
        self.function = function

    def forward(self, x: Tensor, n: Tensor) -> Results:
        return list(pytree.tree_leaves(self.function(x, n)))


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            [
                nn.LSTM(6, 3, 2, batch_first=True, bidirectional=True),
                nn.GRU(6, 3, batch_first=True),
                nn.RNN(6, 3, nonlinearity="relu", bias=False, batch_first=True),
                nn.RNN(6, 3, batch_first=True),
            ]
        )
        self.cells = nn.ModuleList([nn.LSTMCell(6, 3), nn.GRUCell(6, 3, False), nn.RNNCell(6, 3)])

    def forward(self, x: Tensor, n: Tensor) -> Results:
        h = x[1, :, :3]
        steps = [
            cell(x[0], state) for cell, state in zip(self.cells, ((h, h + 1), h, h), strict=True)
        ]
        return [layer(x) for layer in self.layers] + steps


class Stateful(nn.Module):
    """Has buffers that change, and weights that are views of one storage."""

    def __init__(self) -> None:
        super().__init__()
        storage = torch.randn(8, 6)
        self.transposed = nn.Parameter(storage[:4].T)
        self.spaced = nn.Parameter(storage[1::2])
        self.window = nn.Buffer(torch.zeros(3, 6))
        self.level = nn.Buffer(torch.randn(6), persistent=False)
        self.step = nn.Buffer(torch.tensor([1]))

    def forward(self, x: Tensor, n: Tensor) -> Results:
        self.window.index_copy_(0, self.step % 3, x[0, :1])
        self.level[1:].mul_(0.5).add_(x.mean((0, 1))[1:])
        self.step.add_(1)
        return [x @ self.transposed @ self.spaced + self.level, self.window.sum(0)]


def main(folder: Path) -> None:
    runs = [(torch.randn(b, 4, 6), torch.randint(4, (b, 4, 6))) for b in (3, 5, 2)]
    batch = {0: torch.export.Dim.DYNAMIC}
    for function in pointwise, shapes, indexing, layers, rarer, spectra, in_place, control:
        core = function in (spectra, in_place)
        dynamic = None if function in (pointwise, rarer, spectra) else (batch, batch)
        chosen = runs if dynamic else runs[:1]
        save(folder / function.__name__, Applied(function), chosen, dynamic, core)
    save(folder / "recurrent", Recurrent(), runs[:1], None, core=False)
    save(folder / "stateful", Stateful(), runs, (batch, batch), core=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
