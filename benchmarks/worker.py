"""One measurement in a process of its own: `python -m benchmarks.worker MODULE ARGUMENTS_JSON RESULT_FILE`."""

import json
import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    module, arguments, result = sys.argv[1:]
    Path(result).write_text(json.dumps(import_module(f"benchmarks.{module}").run(**json.loads(arguments))))
