"""A user's @triton.jit function, with the decorators around it."""

import base64
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import triton
from triton.compiler import ASTSource, CompilationError
from triton.runtime import Autotuner, Heuristics, JITFunction

from . import target as targets
from .release import DESCRIPTOR_FLAGS
from .values import scalar, stand_in

Table = dict[str, Any]


class RefusalError(Exception):
    """The kernel asks for something that a package cannot do."""


class Kernel:
    """Its public methods are the verbs of the protocol."""

    def __init__(self, path: str, name: str, target: str) -> None:
        self._target = targets.parse(target)
        targets.activate(self._target)
        self._folder = Path(path).parent
        self._tuner: Any = None
        self._heuristics: dict[str, Callable[[Table], Any]] = {}
        self._heuristics_before_tuner: dict[str, Callable[[Table], Any]] = {}
        function = getattr(_load(path, target), name, None)
        while isinstance(function, Autotuner | Heuristics):
            if isinstance(function, Heuristics):
                self._heuristics |= function.values
            elif self._tuner:
                raise RefusalError(f"{name} has more than one @triton.autotune")
            else:
                self._tuner, self._heuristics_before_tuner = function, dict(self._heuristics)
            function = function.fn
        if not isinstance(function, JITFunction):
            raise RefusalError(f"there is no @triton.jit function named {name}")
        self._function = function

    def describe(self) -> Table:
        tuner = self._tuner
        for hook in ["pre_hook", "post_hook"]:
            if getattr(tuner, f"user_defined_{hook}", False):
                raise RefusalError(
                    f"@triton.autotune has a {hook}, which needs Python at run time; "
                    "use restore_value or reset_to_zero"
                )
        if self._function.pre_run_hooks:
            raise RefusalError("the kernel has pre_run_hooks, which need Python at run time")
        parameters = [
            {"name": p.name, "constant": p.is_constexpr, "type": p.annotation_type}
            for p in self._function.params
        ]
        lists = {key: list(getattr(tuner, key, [])) for key in ["keys", "restore_value"]}
        lists["reset_to_zero"] = list(getattr(tuner, "reset_to_zero", []))
        lists["imports"] = _modules_below(self._folder)
        return {"version": triton.__version__, "parameters": parameters, **lists}

    def configure(self, call: Table) -> list[Table]:
        descriptions = []
        for config in self._configs(call):
            constants, options, not_applied = self._resolve(call, config)
            descriptions.append(
                {
                    "name": " ".join(f"{key}={value}" for key, value in sorted(config.items())),
                    "constants": {key: _encode(value) for key, value in constants.items()},
                    "options": {key: _encode(value) for key, value in options.items()},
                    "not_applied": not_applied,
                }
            )
        return descriptions

    def compile(self, call: Table, config: int, symbol: str) -> Table:
        constants, options, _ = self._resolve(call, self._configs(call)[config])
        signature, hints = {}, {}
        for parameter in self._function.params:
            name = parameter.name
            argument = call["arguments"].get(name, {})
            # The same specialisations as Triton's own launcher makes.
            integer = argument.get("type", "")[:1] in ("i", "u") and argument["type"] != "u1"
            general = integer and parameter.do_not_specialize
            if integer and not general and argument.get("value") == 1:
                constants[name] = 1
            signature[name] = "constexpr" if name in constants else argument["type"]
            aligned = signature[name].startswith("*") or argument.get("multiple", 1) % 16 == 0
            if aligned and not (
                name in constants or general or parameter.do_not_specialize_on_alignment
            ):
                hints[(parameter.num,)] = [["tt.divisibility", 16]]

        source = _NamedSource(self._function, signature, constants, hints, symbol)
        compiled = triton.compile(source, target=self._target, options=options)
        assembly, metadata = compiled.asm, compiled.metadata
        for feature in ["launch_cooperative_grid", "profile_scratch_size"]:
            if getattr(metadata, feature, False):
                raise RefusalError(f"packages do not support {feature}")
        binary, text = ("cubin", "ptx") if "cubin" in assembly else ("hsaco", "amdgcn")
        return {
            "binary": base64.b64encode(assembly[binary]).decode(),
            "assembly": assembly[text],
            "parameters": [name for name in signature if name not in constants],
            "threads": metadata.num_warps * metadata.warp_size,
            "blocks_in_cluster": metadata.num_ctas,
            "shared_bytes": metadata.shared,
            "scratch_bytes": getattr(metadata, "global_scratch_size", 0),
            "programmatic": getattr(metadata, "launch_pdl", False),
            "descriptors": getattr(metadata, "tensordesc_meta", None) or [],
            "descriptor_flags": DESCRIPTOR_FLAGS,
        }

    def _configs(self, call: Table) -> list[Table]:
        """The declaration's configs, or else the decorator's."""
        if call.get("configs") or not self._tuner:
            return [_scalars(config) for config in call.get("configs") or [{}]]
        configs = self._tuner.configs
        if prune := self._tuner.early_config_prune:
            # A launch may pass any argument by position or by keyword, so each is given both ways.
            arguments = {name: stand_in(a) for name, a in call["arguments"].items()}
            arguments |= _scalars(call.get("settings", {}))
            for name, heuristic in self._heuristics_before_tuner.items():
                what = f"the heuristic for {name}"
                arguments[name] = _at_build_time(what, heuristic, self._defaults() | arguments)
            prune = partial(prune, **_keywords_for(prune, arguments))
            configs = _at_build_time("early_config_prune", prune, configs, arguments)
        if not configs:
            raise RefusalError("early_config_prune leaves no config")
        if any(config.pre_hook for config in configs):
            raise RefusalError(
                "a triton.Config has a pre_hook, which needs Python at run time; declare a "
                "descriptor's block shape, or what is to be zeroed, in aotpack.toml"
            )
        return [config.all_kwargs() for config in configs]

    def _defaults(self) -> Table:
        return {p.name: p.default for p in self._function.params if p.has_default}

    def _resolve(self, call: Table, config: Table) -> tuple[Table, Table, list[str]]:
        """Return all of the kernel's constants, the options, and other vendors' options."""
        parameters = {parameter.name: parameter for parameter in self._function.params}
        arguments = call["arguments"]
        settings = {name: scalar(a) for name, a in arguments.items() if a["type"] == "constexpr"}
        settings |= config | _scalars(call.get("settings", {}))
        defaults = self._defaults()
        for name, heuristic in self._heuristics.items():
            known = defaults | {name: stand_in(a) for name, a in arguments.items()} | settings
            settings[name] = _at_build_time(f"the heuristic for {name}", heuristic, known)

        constants, options, not_applied = {}, {}, []
        for name, value in settings.items():
            if name in parameters:
                constants[name] = value
            elif name in targets.option_names(self._target):
                options[name] = value
            elif name in targets.other_vendors_option_names(self._target):
                not_applied.append(name)
            else:
                raise RefusalError(f"{name} is neither a parameter nor a compiler option")
        for name in parameters:
            if name not in constants and name not in arguments:
                if name not in defaults:
                    raise RefusalError(f"nothing gives the parameter {name} a value")
                constants[name] = getattr(defaults[name], "value", defaults[name])
        return constants, options, not_applied


def explain(error: BaseException, path: str) -> str:
    """Name the user's file and line, where the error has one."""
    if isinstance(error, RefusalError):
        return f"{path}: {error}"
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}: {error.msg}"
    if isinstance(error, CompilationError):
        return _explain_compilation(error, path)
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
    place = f"{path}:{frames[-1].lineno}" if frames else path
    return f"{place}: {type(error).__name__}: {error}"


def _explain_compilation(error: Any, path: str) -> str:
    """Triton counts lines from a function's `def`, and chains an error through each caller."""
    text, place = Path(path).read_text(encoding="utf-8"), path
    cause: Any = error
    while isinstance(cause, CompilationError):
        error, cause = cause, cause.__cause__
        start = text.find(error.src.rstrip()) if error.src else -1
        if start >= 0 and hasattr(error.node, "lineno"):
            line = text.count("\n", 0, start) + error.node.lineno
            place = f"{path}:{line}"
    return f"{place}: {error.error_message or cause or type(error).__name__}"


class _NamedSource(ASTSource):  # type: ignore[misc]
    """A function compiled under another name."""

    def __init__(
        self, function: Any, signature: Table, constants: Table, hints: Any, symbol: str
    ) -> None:
        super().__init__(function, signature, constants, hints)
        self.name = symbol
        function.repr = lambda _: symbol

    def hash(self) -> str:
        return f"{super().hash()}-{self.name}"


@cache
def _load(path: str, target: str) -> ModuleType:
    """Once for each target, since a module may choose its configs by it."""
    if (folder := str(Path(path).parent)) not in sys.path:
        sys.path.insert(0, folder)
    spec = importlib.util.spec_from_file_location(Path(path).stem, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(spec.name, module)
    spec.loader.exec_module(module)
    return module


def _modules_below(folder: Path) -> list[str]:
    """The user's own, and not those of an installation that happens to lie there."""
    installed = [Path(path) for path in sys.path if Path(path) != folder]
    installed = [path for path in installed if path.is_relative_to(folder)]
    names = [getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()]]
    return [
        str(path)
        for path in (Path(name) for name in names if isinstance(name, str))
        if path.is_relative_to(folder) and not any(map(path.is_relative_to, installed))
    ]


def _at_build_time(what: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        result = function(*arguments)
        str(result)  # Fails for a value that is itself unknown.
    except Exception as error:
        raise RefusalError(f"{what} cannot be resolved at build time: {error}") from error
    return result


def _keywords_for(prune: Callable[..., Any], arguments: Table) -> Table:
    """Those of the arguments that it takes, after the two that it is given by position."""
    parameters = inspect.signature(prune).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    names = set(arguments if takes_any else parameters) - set(list(parameters)[:2])
    return {name: value for name, value in arguments.items() if name in names}


def _scalars(table: Table) -> Table:
    return {name: scalar(value) for name, value in table.items()}


def _encode(value: Any) -> Table:
    """Only numbers are of use to a declaration's expressions; the rest is for people."""
    return {"value": value if isinstance(value, int) else str(value)}
