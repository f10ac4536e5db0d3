"""Run a package's shared library on PyTorch's tensors, through ctypes. Copy this file to use it."""

import ctypes
import os
import weakref
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

import torch

# The constants and structs of aotpack_types.h.
_HOST, _DEVICE = 0, 1
_DTYPES = {
    1: torch.float32,
    2: torch.uint8,
    3: torch.int8,
    4: torch.uint16,
    5: torch.int16,
    6: torch.int32,
    7: torch.int64,
    9: torch.bool,
    10: torch.float16,
    11: torch.float64,
    12: torch.uint32,
    13: torch.uint64,
    16: torch.bfloat16,
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}
_UNREAD = torch.empty(0)
_ALIGNMENT = 16


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("memory", c_int32),
        ("dtype", c_int32),
        ("rank", c_size_t),
        ("shape", POINTER(c_int64)),
    )


class _Port(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("dtype", c_int32), ("rank", c_size_t), ("axes", c_void_p))


class _ModelOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("device", c_int32),
        ("context", c_void_p),
        ("package", c_char_p),
    )


class Model:
    """A model and one session, for one caller at a time.

    `name` is the package's, and `package` its folder, which is needed only for external weights.
    """

    def __init__(self, library: str, name: str, device: int = 0, package: str = "") -> None:
        self._library, self._name = ctypes.CDLL(os.path.abspath(library)), name
        self._function("last_error").restype = c_char_p
        self._function("output_count").restype = c_size_t
        output = self._function("output")
        output.argtypes, output.restype = [c_size_t], POINTER(_Port)
        self._outputs = [output(i).contents for i in range(self._function("output_count")())]

        folder = os.fsencode(package) or None
        options = _ModelOptions(ctypes.sizeof(_ModelOptions), device, None, folder)
        model, self._session, self._ordinal = c_void_p(), c_void_p(), device
        self._call("model_load", byref(options), byref(model))
        try:
            self._call("session_create", model, None, byref(self._session))
        finally:
            self._function("model_free")(model)  # The session keeps what it needs.
        weakref.finalize(self, self._function("session_free"), self._session)

    def __call__(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        """Take the inputs in the model's order, and return the outputs on the inputs' device.

        On the GPU the run is queued on PyTorch's current stream, like any operator: call `check`
        before trusting its outputs. On the CPU the tensors are copied, and the run is waited for.
        """
        device = inputs[0].device if inputs else torch.device("cpu")
        if any(x.device != device for x in inputs) or device.index not in (None, self._ordinal):
            raise ValueError(f"the inputs must all be on the CPU or all on cuda:{self._ordinal}")
        dense = [_dense(x) for x in inputs]
        described = _describe(dense)
        outputs = [self._allocate(i, described, device) for i in range(len(self._outputs))]
        places = [_UNREAD if y is None else y for y in outputs]
        arguments = (self._session, *described, *_describe(places))
        if device.type == "cuda":
            stream = c_void_p(torch.cuda.current_stream(device).cuda_stream)
            self._call("session_enqueue", *arguments, stream)
        else:
            self._call("session_run", *arguments)
        return [self._fetch(i, device) if y is None else y for i, y in enumerate(outputs)]

    def check(self) -> None:
        """Wait for the current stream, and raise if a kernel met bad data, such as a bad index."""
        torch.cuda.current_stream(self._ordinal).synchronize()
        self._call("session_status", self._session)

    def _allocate(
        self, index: int, inputs: tuple[Any, ...], device: torch.device
    ) -> torch.Tensor | None:
        """Give None for an output whose shape depends on data, which the session allocates."""
        port = self._outputs[index]
        shape = (c_int64 * port.rank)()
        self._call("output_shape", *inputs, c_size_t(index), shape, c_size_t(port.rank))
        if -1 in shape[:]:
            return None
        return torch.empty(tuple(shape), dtype=_DTYPES[port.dtype], device=device)

    def _fetch(self, index: int, device: torch.device) -> torch.Tensor:
        held = _Tensor()
        self._call("session_output", self._session, c_size_t(index), byref(held))
        y = torch.empty(held.shape[: held.rank], dtype=_DTYPES[held.dtype], device=device)
        to = (c_void_p(y.data_ptr()), _DEVICE if y.is_cuda else _HOST, c_size_t(y.nbytes))
        self._call("session_copy_output", self._session, c_size_t(index), *to)
        return y

    def _function(self, name: str) -> Any:
        return getattr(self._library, f"{self._name}_{name}")

    def _call(self, name: str, *arguments: object) -> None:
        if self._function(name)(*arguments) != 0:
            raise RuntimeError(self._function("last_error")().decode(errors="replace"))


def _dense(x: torch.Tensor) -> torch.Tensor:
    """Copy a view that is strided, or that starts at an odd place in its storage."""
    if x.is_contiguous() and x.data_ptr() % _ALIGNMENT == 0:
        return x
    return x.clone(memory_format=torch.contiguous_format)


def _describe(tensors: Sequence[torch.Tensor]) -> tuple[Any, c_size_t]:
    array = (_Tensor * len(tensors))()
    for item, x in zip(array, tensors, strict=True):
        item.data, item.memory = x.data_ptr(), _DEVICE if x.is_cuda else _HOST
        item.dtype, item.rank = _CODES.get(x.dtype, 0), x.dim()
        item.shape = (c_int64 * x.dim())(*x.shape)
    return array, c_size_t(len(tensors))
