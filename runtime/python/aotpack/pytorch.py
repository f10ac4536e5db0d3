"""Turn a PyTorch module into a folder for `aotpack build FOLDER --validate`."""

import contextlib
import copy
import functools
import json
import os
import re
import tomllib
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import onnx
import onnxscript
import safetensors.torch
import torch

Tensors = Mapping[str, torch.Tensor]
Arguments = Mapping[str, torch.Tensor | bool | int | float | str | None]
Sample = tuple[Tensors, Tensors]
Axes = Mapping[str, Mapping[int, str]]
Ranges = Mapping[str, tuple[int, int] | tuple[int, int, int]]


def export(
    module: torch.nn.Module,
    examples: Arguments | Sequence[Arguments] | None = None,
    folder: str | Path | None = None,
    *,
    axes: Axes | None = None,
    ranges: Ranges | None = None,
    name: str = "model",
    precision: str = "fp32",
    kernels: str | Path | None = None,
    **onnx_options: Any,
) -> Path:
    """Write the ONNX file, aotpack.toml, and PyTorch's own outputs for each example.

    Args:
        module: The model. It is exported in evaluation mode, and left as it was.
        examples: Arguments of `forward`, by name. The first set is traced; all become samples.
            One that is no tensor, such as `use_cache=False`, keeps its value and is no input.
            Without them, a Hugging Face causal language model is exported to generate tokens.
        folder: Where to write, in place of a folder called `name`. It is returned.
        axes: For each input, the names of its dynamic axes: `{"ids": {0: "batch"}}`.
        ranges: For each of those names, `(min, max)` or `(min, typical, max)`.
        name: The name of the ONNX file, and so of the package.
        precision: "fp32", "tf32", "fp16" or "bf16".
        kernels: A TOML file of `[kernel.NAME]` tables. A PyTorch custom operator that one names
            as its `op` becomes an ONNX node of that name, whose attributes are its other arguments.
            Kernels are code, so name the file to build them: `aotpack build FOLDER/aotpack.toml`.
        onnx_options: Passed to `torch.onnx.export`, such as `output_names`.
    """
    axes, ranges, folder = axes or {}, ranges or {}, Path(name if folder is None else folder)
    path = folder / f"{name}.onnx"
    if kernels:
        onnx_options["custom_translation_table"] = {
            **_translations(Path(kernels)),
            **onnx_options.get("custom_translation_table", {}),
        }

    with _evaluating(module), _choosing_experts_by_index(module):
        if examples is None:
            samples = _write_language_model(module, path, axes, onnx_options)
        else:
            sets = [examples] if isinstance(examples, Mapping) else list(examples)
            samples = _write_function(module, sets, path, axes, ranges, onnx_options)
    write_project(folder, path.name, samples, ranges, precision, kernels, generate=examples is None)
    return folder


@contextlib.contextmanager
def _evaluating(module: torch.nn.Module) -> Iterator[None]:
    modes = {part: part.training for part in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for part, training in modes.items():
            part.training = training


@contextlib.contextmanager
def _choosing_experts_by_index(module: torch.nn.Module) -> Iterator[None]:
    """By default, Transformers' mixtures of experts use an operator that has no form in ONNX."""
    settings: dict[Any, Any] = {
        part: getattr(part.config, "_experts_implementation", None)
        for part in module.modules()
        if hasattr(part, "set_experts_implementation")
    }
    with contextlib.ExitStack() as undo:
        for part, setting in settings.items():
            if setting in ("auto", "grouped_mm"):
                part.set_experts_implementation("batched_mm")
                undo.callback(part.set_experts_implementation, setting)
        yield


@contextlib.contextmanager
def _restoring_buffers(module: torch.nn.Module) -> Iterator[None]:
    """Undo what a call does to the buffers, since each run of the ONNX file starts from these."""
    saved = [(name, buffer, buffer.clone()) for name, buffer in module.named_buffers()]
    try:
        yield
    finally:
        for name, buffer, before in saved:
            owner, _, attribute = name.rpartition(".")
            now = getattr(module.get_submodule(owner), attribute)
            if now is None or not torch.equal(now.nan_to_num(), before.nan_to_num()):
                warnings.warn(
                    f"the module changes its buffer {name!r}, which ONNX does not keep between "
                    "runs; to keep it as state, build from what torch.export.save writes",
                    stacklevel=1,
                )
                buffer.detach().copy_(before)
                setattr(module.get_submodule(owner), attribute, buffer)


def _write_function(
    module: torch.nn.Module,
    sets: Sequence[Arguments],
    path: Path,
    axes: Axes,
    ranges: Ranges,
    onnx_options: Mapping[str, Any],
) -> list[Sample]:
    named = {dim for dims in axes.values() for dim in dims.values()}
    if named != set(ranges):
        raise ValueError(f"axes names {sorted(named)}, but ranges names {sorted(ranges)}")
    if not sets or not all(isinstance(inputs, Mapping) for inputs in sets):
        raise ValueError("examples must be a dict of tensors by name, or a list of such dicts")
    output_names = write_onnx(module, sets[0], path, axes, **onnx_options)
    samples: list[Sample] = []
    for arguments in sets:
        with torch.no_grad(), _restoring_buffers(module):
            # A module may change its arguments in place, or return a buffer.
            results = [result.clone() for result in _flatten(module(**_copies(arguments)))]
        samples.append((_tensors(arguments), dict(zip(output_names, results, strict=True))))
    return samples


def _tensors(arguments: Arguments) -> Tensors:
    for key, value in arguments.items():
        if not isinstance(value, torch.Tensor | bool | int | float | str | None):
            raise TypeError(f"{key!r} is a {type(value).__name__}; pass each tensor by a name")
    return {key: value for key, value in arguments.items() if isinstance(value, torch.Tensor)}


def _copies(arguments: Arguments) -> dict[str, Any]:
    return {**arguments, **{key: value.clone() for key, value in _tensors(arguments).items()}}


def _write_language_model(
    model: Any, path: Path, axes: Axes, onnx_options: Mapping[str, Any]
) -> list[Sample]:
    if not getattr(model, "can_generate", lambda: False)() or model.config.is_encoder_decoder:
        raise ValueError("only a Hugging Face causal language model can do without examples")
    if axes:
        raise ValueError("a language model takes no axes; ranges may bound `batch` and `tokens`")
    from . import _causal_lm  # It needs Transformers.

    _save_program(_causal_lm.trace(model, **onnx_options), path)
    model.config.to_json_file(path.with_name("config.json"), use_diff=False)
    model.generation_config.to_json_file(path.with_name("generation_config.json"))
    return [_causal_lm.sample(model)]


def write_onnx(
    module: torch.nn.Module, arguments: Arguments, path: Path, axes: Axes, **onnx_options: Any
) -> list[str]:
    """Trace the module into an ONNX file, and return the names of its outputs."""
    inputs = _tensors(arguments)
    for key, dims in axes.items():
        if key not in inputs:
            raise ValueError(f"axes names {key!r}, but the inputs are {list(inputs)}")
        for axis, dim in dims.items():
            if inputs[key].shape[axis] < 2:
                raise ValueError(f"{dim!r} must be 2 or more in the first example, or it is fixed")

    shapes = {
        key: {axis % value.dim(): dim for axis, dim in axes.get(key, {}).items()}
        for key, value in inputs.items()
    }
    # Copies, because the exporter takes one tensor that is passed twice for one input.
    copies = _copies(inputs)
    if constants := {key: value for key, value in arguments.items() if key not in inputs}:
        # The exporter loses the axes' names if it is given an argument that is no tensor.
        module = copy.copy(module)
        module.forward = functools.partial(module.forward, **constants)
    options = {"dynamo": True, "verbose": False, **onnx_options}
    try:
        program = torch.onnx.export(module, (), kwargs=copies, dynamic_shapes=shapes, **options)
    except torch.onnx.OnnxExporterError as error:
        fixed = re.search(r"static shape of (\d+) for .*\['(\w+)'\]\.shape\[(\d+)\]", str(error))
        if fixed is None:
            raise
        size, key, position = fixed.groups()
        raise ValueError(f"the model forces {shapes[key][int(position)]!r} to be {size}") from error
    assert program is not None
    graph = program.model.graph

    for value in graph.inputs:
        sizes = [str(size) for size in value.shape or ()]
        for axis, dim in shapes.get(str(value.name), {}).items():
            if sizes[axis] != dim:
                raise ValueError(f"the model forces {dim!r} to be {sizes[axis]}")
    _save_program(program, path)
    return [str(value.name) for value in graph.outputs]


def _save_program(program: Any, path: Path) -> None:
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with the paths of this machine.
    path.parent.mkdir(parents=True, exist_ok=True)
    program.save(path)


def write_project(
    folder: Path,
    model: str,
    samples: Sequence[Sample],
    ranges: Ranges,
    precision: str,
    kernels: str | Path | None = None,
    *,
    generate: bool = False,
) -> None:
    """Write aotpack.toml for an ONNX file, and samples that are pairs of inputs and outputs."""
    names = [f"samples/{index}" for index in range(len(samples))]
    for name, (inputs, outputs) in zip(names, samples, strict=True):
        (folder / name).mkdir(parents=True, exist_ok=True)
        _save(inputs, folder / name / "inputs.safetensors")
        _save(outputs, folder / name / "outputs.safetensors")

    settings: dict[str, object] = {"model": model, "precision": precision, "sample": names}
    if generate:
        settings["generate"] = True
    if kernels:
        settings["kernels"] = os.path.relpath(kernels, folder)
    lines = [f"{key} = {_toml(value)}" for key, value in settings.items()]
    lines += ["", "[dim]"]
    lines += [f"{_toml(dim)} = {_toml(':'.join(map(str, sizes)))}" for dim, sizes in ranges.items()]
    (folder / "aotpack.toml").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _translations(kernels: Path) -> dict[Any, Callable[..., Any]]:
    """Map each custom operator that has a kernel to what writes its ONNX node."""
    table = {}
    for kernel in tomllib.loads(kernels.read_text("utf-8-sig")).get("kernel", {}).values():
        domain, _, name = kernel.get("op", "").rpartition("::")
        if domain and (operator := getattr(getattr(torch.ops, domain), name, None)):
            table[operator.default] = _node_writer(domain, name, operator.default._schema)
    return table


def _node_writer(domain: str, name: str, signature: Any) -> Callable[..., Any]:
    schema = onnx.defs.OpSchema
    kinds = {"int": "INT", "bool": "INT", "float": "FLOAT", "str": "STRING"}
    inputs, attributes = [], []
    for argument in signature.arguments:
        if str(argument.type) == "Tensor":
            inputs.append(argument.name)
        elif kind := kinds.get(str(argument.type)):
            attributes.append(schema.Attribute(argument.name, getattr(schema.AttrType, kind)))
        else:
            raise TypeError(f"{signature}: {argument.name} is not a tensor, a number or a string")
    outputs = [f"result{index}" for index in range(len(signature.returns))]
    any_tensor = ["tensor(float)", "tensor(float16)"]  # The exporter knows the actual types.
    definition = schema(
        name,
        domain,
        1,
        inputs=[schema.FormalParameter(port, f"T_{port}") for port in inputs],
        outputs=[schema.FormalParameter(port, f"T_{port}") for port in outputs],
        type_constraints=[(f"T_{port}", any_tensor, "") for port in inputs + outputs],
        attributes=attributes,
    )
    node = onnxscript.values.Op(onnxscript.values.Opset(domain, 1), name, definition)

    def write(*positional: Any, **named: Any) -> Any:
        given = {a.name: a.default_value for a in signature.arguments} | named
        given |= {a.name: value for a, value in zip(signature.arguments, positional, strict=False)}
        values = {a.name: given[a.name] for a in attributes}
        values |= {key: int(value) for key, value in values.items() if isinstance(value, bool)}
        return node(*(given[port] for port in inputs), **values)

    return write


def _flatten(result: object) -> Iterator[torch.Tensor]:
    """Yield the tensors of a result in the order in which the exporter lists them."""
    if isinstance(result, torch.Tensor):
        yield result
    elif isinstance(result, Mapping | tuple | list):
        for item in result.values() if isinstance(result, Mapping) else result:
            yield from _flatten(item)
    elif result is not None:
        raise TypeError(f"forward returned a {type(result).__name__}; return tensors instead")


def _save(tensors: Tensors, path: Path) -> None:
    # safetensors refuses tensors that are strided or share memory.
    dense = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    path.write_bytes(safetensors.torch.save(dense))


def _toml(value: object) -> str:
    """Strings, bools and lists of them are spelt in TOML as they are in JSON."""
    return json.dumps(value, ensure_ascii=False)
