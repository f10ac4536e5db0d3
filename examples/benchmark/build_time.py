"""Times a build of each side with empty caches, one after the other."""

import os
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from .prepare import Workshop, compile_aoti
from .worker import Worker


def compare(workshop: Workshop, name: str) -> str:
    """Return a line with both times. Tools are installed, and the model is in memory."""
    with tempfile.TemporaryDirectory() as scratch, Worker(workshop.timeout) as worker:
        ours = worker.call(_onnx_to_runner, workshop, name, Path(scratch))
        theirs = worker.call(_module_to_package, replace(workshop, folder=Path(scratch)), name)
    return f"{name}, build with cold caches: aotpack {ours:.1f} s, aoti {theirs:.1f} s"


def _onnx_to_runner(workshop: Workshop, name: str, scratch: Path) -> float:
    cache, package, tree = scratch / "cache", scratch / "package", scratch / "build"
    os.environ["AOTPACK_CACHE"] = str(cache)
    model = workshop.model_file(workshop.workload(name))
    build: list[str | Path] = [workshop.aotpack, "build", model, "--no-samples", "--arch=sm_90a"]
    workshop.run(*build, "-o", scratch / "untimed")  # It may have to fetch NVRTC.
    shutil.rmtree(cache / "aotpack-store" / "kernels")

    start = time.monotonic()
    workshop.run(*build, "-o", package)
    workshop.run("cmake", "-S", package, "-B", tree, "-G", "Ninja")
    workshop.run("cmake", "--build", tree)
    return time.monotonic() - start


def _module_to_package(workshop: Workshop, name: str) -> float:
    for variable in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"):
        os.environ[variable] = str(workshop.folder / variable)
    (workshop.folder / name).mkdir()
    return compile_aoti(workshop, name, "aoti")
