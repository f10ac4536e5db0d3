"""Serves aotpack: a JSON request on each line of standard input, and a line in reply to each.

The messages are defined in ../protocol.go.
"""

import importlib
import json
import os
import sys
from typing import Any

# The cubin must not depend on where its source lay.
os.environ["TRITON_DISABLE_LINE_INFO"] = "1"
os.environ["TRITON_CACHE_MANAGER"] = f"{__package__}.cache:CheckedCache"
os.environ.pop("TRITON_INTERPRET", None)


def answer(request: dict[str, Any]) -> dict[str, Any]:
    try:
        importlib.import_module(".release", __package__)  # Before what other releases lack.
        from .kernel import Kernel, explain
    except ImportError as error:
        return {"error": f"{sys.executable} cannot compile Triton kernels: {error}", "fatal": True}
    try:
        kernel = Kernel(request["path"], request["function"], request["target"])
        return {"result": getattr(kernel, request["verb"])(**request["arguments"])}
    except (Exception, SystemExit) as error:
        return {"error": explain(error, request["path"])}


def main() -> None:
    # The user's module and Triton's passes may print, and may read.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for line in requests:
        print(json.dumps(answer(json.loads(line))), file=replies, flush=True)


main()
