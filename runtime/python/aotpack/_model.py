import ctypes
import json
import operator
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, SupportsIndex

from ._arrays import NUMPY, Arrays, Chooser, TorchCuda
from ._binding import Binder
from ._description import Entry, Generation, Port, read_entry, read_generation
from ._errors import InputError, PackageError
from ._native import Handle, Task, call, free_garbage, text
from ._routines import Routines
from ._state import State
from ._tokens import Tokens

_MAPPINGS = (dict, Mapping)  # The first is much quicker to test.
_REFUSALS = (TypeError, ValueError, OverflowError, BufferError, RuntimeError)


def load(path: str | os.PathLike[str], device: str = "cuda:0", *, batch: int = 1) -> "Model":
    """Put a package's kernels and weights on a device.

    Args:
        path: A package's folder, or an .aotpkg archive.
        device: "cuda:N", or else "sim" or "sim:ARCH" for the simulator, which needs a C++ compiler.
        batch: How many calls of `generate` share each step. Each takes a whole context's memory.
    """
    if os.fsdecode(path).endswith((".onnx", ".pt2")) and os.path.isfile(path):
        raise PackageError(f"{path} is a model, and aotpack.build makes a package of it")
    rows = operator.index(batch)
    free_garbage()
    handle = Handle()
    try:
        with Task() as task:
            call("load", task.number, handle.number, text(path), text(str(device)), rows)
            return Model(handle, task.result())
    except BaseException:
        handle.close()
        raise


class Model:
    """A package on a device. Any thread may call it, and its runs take turns."""

    def __init__(self, handle: Handle, description: dict[str, Any]) -> None:
        self.name: str = description["name"]
        self.device: str = description["device"]
        self.architecture: str = description["architecture"]
        self.entries: Mapping[str, Entry] = {
            entry.name: entry for entry in map(read_entry, description["entries"])
        }
        generation = description["generation"]
        self.generation: Generation | None = generation and read_generation(generation)

        first = next(iter(self.entries.values()))
        self.inputs: tuple[Port, ...] = first.inputs
        self.outputs: tuple[Port, ...] = first.outputs

        self._handle = handle
        self._chooser = Chooser(self.device, description["ordinal"])
        self._binders = {name: Binder(handle.number, entry) for name, entry in self.entries.items()}
        self._binders[""] = self._binders[first.name]
        self._routines = Routines(handle.number)
        self._results_lock = threading.Lock()  # A run overwrites the last one's results.

    def __repr__(self) -> str:
        return f"<aotpack.Model {self.name!r} on {self.device}>"

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        entry: str = "",
        state: State | None = None,
        outputs: Mapping[str, Any] | None = None,
        stream: int | None = None,
    ) -> dict[str, Any]:
        """Run the model, and return its outputs by name, as arrays like the first input.

        Arrays on the host are copied, and the run is waited for. CUDA tensors are used in place,
        and the run is only queued, like any operator: `wait` reports its faults.

        Args:
            inputs: NumPy's arrays, PyTorch's tensors, or any CUDA arrays that speak DLPack.
            entry: One of `entries`, in place of the first.
            state: What the run reads and writes, if the package has state.
            outputs: CUDA tensors to write, in place of new ones. Only PyTorch's can do without.
            stream: A CUDA stream's handle, for arrays of other libraries than PyTorch.
        """
        state_number = 0 if state is None else state._handle.number
        if stream is None:
            repeated = self._routines.run(entry, inputs, outputs, state_number)
            if repeated is not None:
                return repeated

        binder = self._binders.get(entry)
        if binder is None:
            raise InputError(f"unknown entry {entry!r}; the package has {list(self.entries)}")
        if not isinstance(inputs, _MAPPINGS):
            raise InputError(f"the inputs must be a dict by name, not a {type(inputs).__name__}")
        arrays = self._chooser.choose(next(iter(inputs.values()), None), stream)
        stream = arrays.stream()

        # The library reads the tensors through their views, so these lists outlast the run.
        tensors, views = [], []
        for name, value in inputs.items():
            try:
                tensor = arrays.accept(value, binder.dtypes.get(name))
                views.append(arrays.view(tensor))
            except _REFUSALS as error:
                raise InputError(f"input {name!r}: {error}") from error
            tensors.append(tensor)
        binding = binder.bind(tuple(inputs), tuple([tensor.shape for tensor in tensors]))
        if outputs is not None:
            binding.check_given(outputs, stream)
        results = {}
        for name, shape, dtype in binding.outputs:
            tensor = outputs[name] if outputs and name in outputs else arrays.empty(shape, dtype)
            results[name] = tensor
            try:
                views.append(arrays.view(tensor))
            except (*_REFUSALS, AttributeError) as error:
                raise InputError(f"output {name!r}: {error}") from error

        addresses = binding.pack(*map(arrays.address, views))
        run = (self._handle.number, state_number, binding.signature, addresses, stream)
        if binder.entry.waits:
            return self._run_waiting(run, arrays, binder.entry, results)
        if call("run", *run):
            self._capture(run, arrays)
        elif isinstance(arrays, TorchCuda):
            self._routines.learn(entry, inputs, outputs, arrays, binding, addresses)
        return results

    def _capture(self, run: tuple[Any, ...], arrays: Arrays) -> None:
        if size := call("capture", *run, 0):
            # This comes from the graph's own pool, which reuses it only for the graph's later work.
            workspace = arrays.empty((size,), "uint8")
            call("capture", *run, workspace.data_ptr())
        self._handle.keep_until_closed()  # The graph reads the weights, and holds no reference.

    def _run_waiting(
        self, run: tuple[Any, ...], arrays: Arrays, entry: Entry, placed: dict[str, Any]
    ) -> dict[str, Any]:
        with self._results_lock, Handle() as results, Task() as task:
            call("run_waiting", task.number, results.number, *run)
            for name, description in task.result().items():
                if name not in placed:
                    placed[name] = arrays.fetch(results, name, description)
        return {port.name: placed[port.name] for port in entry.outputs}

    def wait(self) -> None:
        """Wait for the runs on CUDA tensors, and raise a FaultError if one met bad data.

        It reports the faults of a captured graph too, but does not wait for its replays.
        """
        call("wait", self._handle.number)

    def new_state(self) -> State:
        """Return a state of zeros, for one conversation or stream."""
        state = State(self._handle)
        call("state_create", state._handle.number, self._handle.number)
        return state

    def generate(
        self,
        prompt: Any,
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        repetition_penalty: float | None = None,
        stop_tokens: Iterable[SupportsIndex] | None = None,
        seed: int = 0,
    ) -> Tokens:
        """Yield the ids that follow a prompt, with the stop token if one ends them.

        The prompt is one sequence's ids, or an array of `generation.feature_shape` if there is
        one. A setting that is None takes the package's default. A temperature of 0 is greedy,
        and max_tokens=0 leaves no limit but the context.
        """
        ids, features, view = None, None, None
        try:
            if self.generation and self.generation.feature_shape:
                features = NUMPY.accept(prompt, "float32")
                view = ctypes.byref(NUMPY.view(features))
            else:
                ids = list(prompt.tolist() if hasattr(prompt, "tolist") else prompt)
            request = {
                "IDs": ids and [*map(_integer, ids)],
                "MaxTokens": _optional(_integer, max_tokens),
                "Temperature": _optional(float, temperature),
                "TopK": _optional(_integer, top_k),
                "TopP": _optional(float, top_p),
                "RepetitionPenalty": _optional(float, repetition_penalty),
                "StopTokens": None if stop_tokens is None else [*map(_integer, stop_tokens)],
                # Any 64 bits are a seed, and torch.seed() gives them without a sign.
                "Seed": ctypes.c_int64(operator.index(seed or 0)).value,
            }
            encoded = json.dumps(request, allow_nan=False).encode()
        except _REFUSALS as error:
            raise InputError(f"generate takes one sequence's ids, and numbers: {error}") from error
        task = Task()
        call("generate", task.number, self._handle.number, encoded, view)
        return Tokens(self._handle, task)

    def swap_weights(self, path: str | os.PathLike[str]) -> None:
        """Take the weights of a package that `aotpack refit` made. Runs go on meanwhile."""
        with Task() as task:
            call("swap_weights", task.number, self._handle.number, text(path))
            task.result()

    def close(self) -> None:
        """Wait for the runs in progress, and free the model with its states and sequences."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _integer(value: SupportsIndex) -> int:
    number = operator.index(value)
    if not -(2**63) <= number < 2**63:
        raise OverflowError(f"{number} has more than 64 bits")
    return number


def _optional(convert: Callable[[Any], object], value: object) -> object:
    return None if value is None else convert(value)
