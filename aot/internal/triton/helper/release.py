"""What differs between the releases of Triton."""

import re

import triton

# Each release may pass arguments in a new way, which would go unnoticed until a kernel ran.
OLDEST, NEWEST = (3, 5), (3, 9)
INSTALLED = tuple(map(int, re.findall(r"\d+", triton.__version__)[:2]))

if not OLDEST <= INSTALLED <= NEWEST:
    raise ImportError(
        f"it has Triton {triton.__version__}, and aotpack supports {{}}.{{}} to {{}}.{{}}".format(
            *OLDEST, *NEWEST
        )
    )

# The flags that follow a descriptor's strides on a target without TMA.
DESCRIPTOR_FLAGS = ["pads with NaN"] + (["rounds to TF32"] if INSTALLED >= (3, 7) else [])
