"""Package an embedding table of 4.5 GB, link it in four ways, and read its last row.

    python -m examples.scale.big_weights [--device cuda:0]

It needs onnx, CMake and lld, and four times the table's size on disk.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx

from examples.scale.common import ModelWriter, measure

WIDTH = 1024
MEMORY_LIMIT = 1e9


def table(rows: np.ndarray) -> np.ndarray:
    """Return rows of the table. A read from the wrong place gives other values."""
    index = rows[:, None].astype(np.uint32) * np.uint32(WIDTH) + np.arange(WIDTH, dtype=np.uint32)
    return ((index * np.uint32(2654435761)) >> 8).astype(np.float32) / np.float32(1 << 24)


def write_model(folder: Path, rows: int) -> None:
    model = ModelWriter(folder / "table.onnx")
    pieces = (table(np.arange(start, min(start + 4096, rows))) for start in range(0, rows, 4096))
    result = model.op("Gather", model.weight([rows, WIDTH], pieces), "ids")
    ids = np.array([0, rows // 2, rows - 1])
    model.save(onnx.helper.make_tensor_value_info("ids", onnx.TensorProto.INT64, [3]), result, "y")
    np.savez(folder / "last_row.npz", ids=ids, y=table(ids))


def link_four_ways(package: Path, build: Path, on_gpu: bool) -> None:
    def run(*command: str | Path) -> None:
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    for shared in (False, True):
        for linker in ("bfd", "lld"):
            flags = [f"-DCMAKE_{kind}_LINKER_FLAGS=-fuse-ld={linker}" for kind in ("EXE", "SHARED")]
            run("cmake", "-S", package, "-B", build, f"-DBUILD_SHARED_LIBS={shared:d}", *flags)
            run("cmake", "--build", build, "--parallel")
            # Without a GPU, the runner can still start and check the package's files.
            run(build / "table_run", "validate" if on_gpu else "verify", "--package", package)
            kind = "shared" if shared else "static"
            print(
                f"{kind} with {linker}: linked and {'validated' if on_gpu else 'started'}",
                flush=True,
            )
            for product in [build / "table_run", *build.glob("libtable.*")]:
                product.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aotpack", default="aotpack", help="the program")
    parser.add_argument("--gigabytes", type=float, default=4.5)
    parser.add_argument("--device", default="sim", choices=["sim", "cuda:0"])
    parser.add_argument("--folder", help="where to put the files meanwhile")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory(dir=args.folder) as scratch:
        folder = Path(scratch)
        package, on_gpu = folder / "package", args.device != "sim"
        write_model(folder, int(args.gigabytes * 1e9) // (4 * WIDTH) + 1)
        flags = ["--arch", "native" if on_gpu else "sm_80", "--sample", folder / "last_row.npz"]
        cost = measure([args.aotpack, "build", folder / "table.onnx", "-o", package, *flags])
        print(f"built {args.gigabytes} GB of weights in {cost}", flush=True)
        if cost.private_bytes > MEMORY_LIMIT:
            raise SystemExit("that is more than 1 GB")
        (folder / "table.data").unlink()
        link_four_ways(package, folder / "build", on_gpu)
        subprocess.run([args.aotpack, "validate", package, "--device", args.device], check=True)


if __name__ == "__main__":
    main()
