"""The PyTorch side of each case. Nothing here imports JAX or jaxsurg."""

import json
import time
from types import SimpleNamespace
from typing import Any


def allow_imports_that_script() -> None:
    """PyTorch 2.16 has no `torch.jit.script`, which PyG and PyTorchVideo call at import on code that we do not use."""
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
