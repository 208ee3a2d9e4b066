"""The PyTorch side of each case. Nothing here imports JAX or jaxsurg."""

import json
import time
from types import SimpleNamespace
from typing import Any


def allow_imports_that_script() -> None:
    """PyG and PyTorchVideo call `torch.jit.script` when imported, on code that is not used here. PyTorch 2.16 lacks it."""
    import torch

    vars(torch.jit).setdefault("script", lambda function: function)


def run(kind: str, config: dict[str, Any], **arguments: Any) -> dict[str, Any]:
    """`config` is the product's, from which the peers take their sizes and optimisers."""
    started = time.perf_counter()
    import torch

    allow_imports_that_script()
    from benchmarks.peers import cases
    from benchmarks.timing import host_peak_bytes

    options = json.loads(json.dumps(config), object_hook=lambda fields: SimpleNamespace(**fields))
    result = getattr(cases, kind)(options, **arguments)
    if kind == "job":
        result["per_s"] = 1 / (time.perf_counter() - started)
    peak = torch.cuda.max_memory_allocated() if torch.cuda.is_available() else host_peak_bytes()
    return result | {"peak_bytes": peak, "torch": torch.__version__}
