"""Whose arrays a run takes and gives. Its first input decides."""

import ctypes
import functools
import importlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _dlpack
from ._errors import InputError
from ._native import ON_HOST, Handle, call, text

ALIGNMENT = 16


class Arrays(ABC):
    """One library's arrays, in one place. Its methods raise TypeError or ValueError to refuse."""

    def stream(self) -> int:
        return ON_HOST

    @abstractmethod
    def accept(self, value: Any, dtype: str | None) -> Any:
        """Return an input as a dense array. `dtype` is for Python's own numbers and lists."""

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: str) -> Any: ...

    @abstractmethod
    def view(self, array: Any) -> object:
        """Return an object that holds a DLTensor of the array."""

    address: Callable[[Any], int] = staticmethod(_dlpack.address_in)
    """Return where a view's DLTensor is."""

    def fetch(self, results: Handle, name: str, description: dict[str, Any]) -> Any:
        array = self.empty(tuple(description["shape"] or ()), description["dtype"])
        view = self.view(array)
        call("fetch", results.number, text(name), self.address(view))
        return array


class NumPy(Arrays):
    def accept(self, value: Any, dtype: str | None) -> Any:
        array = np.asarray(value)
        if not _dlpack.is_supported(array.dtype):
            raise TypeError(f"no model takes the type {array.dtype}")
        if dtype and not hasattr(value, "dtype"):
            if array.size and array.dtype.kind == "f" and "float" not in dtype:
                raise TypeError(f"it must be {dtype}, and holds floats")
            array = np.asarray(value, _numpy_dtype(dtype))
        native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
        return np.asarray(array, native, order="C")

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        return np.empty(shape, _numpy_dtype(dtype))

    view = staticmethod(_dlpack.describe)
    address = staticmethod(ctypes.addressof)


def _numpy_dtype(name: str) -> Any:
    if name != "bfloat16":
        return name
    try:
        return importlib.import_module("ml_dtypes").bfloat16
    except ModuleNotFoundError:
        raise InputError("NumPy has no bfloat16: install ml_dtypes, or pass PyTorch's") from None


class Torch(Arrays):
    """PyTorch's tensors on the CPU."""

    def __init__(self, device: str = "cpu") -> None:
        self._torch = torch = sys.modules["torch"]
        self._device = torch.device(device)
        self._tensor = torch.Tensor
        # Tensor.__dlpack__ takes ten times as long, to order streams that are here the same.
        self._to_dlpack = torch.utils.dlpack.to_dlpack

    def accept(self, value: Any, dtype: str | None) -> Any:
        if not isinstance(value, self._tensor):
            return self._torch.tensor(NUMPY.accept(value, dtype), device=self._device)
        if value.is_contiguous() and value.data_ptr() % ALIGNMENT == 0 and not value.is_neg():
            return value
        return value.detach().clone(memory_format=self._torch.contiguous_format)

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        return self.allocator(shape, dtype)()

    def allocator(self, shape: tuple[int, ...], dtype: str) -> Callable[[], Any]:
        sizes = shape or ((),)  # PyTorch parses loose sizes sooner than a tuple.
        kind = getattr(self._torch, dtype)
        return functools.partial(self._torch.empty, *sizes, dtype=kind, device=self._device)

    def view(self, array: Any) -> object:
        return self._to_dlpack(array)


class TorchCuda(Torch):
    """PyTorch's allocator orders its memory by the current stream, and gives a graph its own."""

    def __init__(self, ordinal: int) -> None:
        super().__init__(f"cuda:{ordinal}")
        self._ordinal = ordinal
        # What Triton and Inductor call. torch.cuda.current_stream takes microseconds.
        self._current_stream: Callable[[int], int] = self._torch._C._cuda_getCurrentRawStream

    def stream(self) -> int:
        return self._current_stream(self._ordinal)


class Foreign(Arrays):
    """The CUDA arrays of any other library that speaks DLPack."""

    def __init__(self, stream: int) -> None:
        self._stream = stream

    def stream(self) -> int:
        return self._stream

    def accept(self, value: Any, dtype: str | None) -> Any:
        if not hasattr(value, "__dlpack__"):
            raise TypeError(f"it is a {type(value).__name__}, but the first input is on a GPU")
        return value

    def empty(self, shape: tuple[int, ...], dtype: str) -> Any:
        raise InputError(
            "aotpack allocates CUDA tensors only through PyTorch, so give these `outputs`. "
            "A capture, and a shape that depends on data, need PyTorch's tensors"
        )

    def view(self, array: Any) -> object:
        legacy_default = 1
        return array.__dlpack__(stream=self._stream or legacy_default)


NUMPY = NumPy()


class Chooser:
    """Finds the arrays for a model's runs."""

    def __init__(self, device: str, ordinal: int) -> None:
        self._device, self._ordinal = device, ordinal
        self._torch_cuda: TorchCuda | None = None

    def choose(self, first: Any, stream: int | None) -> Arrays:
        torch = sys.modules.get("torch")
        if torch and isinstance(first, torch.Tensor):
            arrays = (self._torch_cuda or self._start_torch()) if first.is_cuda else Torch()
        elif isinstance(first, np.ndarray) or _is_on_host(first):
            arrays = NUMPY
        else:
            self._require_gpu()
            if stream is not None and not (isinstance(stream, int) and stream >= 0):
                raise InputError(f"stream must be a CUDA stream's handle as an int, not {stream!r}")
            return Foreign(stream or 0)
        if stream is not None:
            raise InputError("stream is for CUDA arrays but PyTorch's, which use its current one")
        return arrays

    def _start_torch(self) -> Arrays:
        self._require_gpu()
        self._torch_cuda = TorchCuda(self._ordinal)
        return self._torch_cuda

    def _require_gpu(self) -> None:
        if not self._device.startswith("cuda"):
            raise InputError(f"the model is on {self._device}, which cannot read a GPU's memory")


def _is_on_host(value: Any) -> bool:
    where = getattr(value, "__dlpack_device__", None)
    return where is None or where()[0] in (_dlpack.CPU, _dlpack.CUDA_HOST)
