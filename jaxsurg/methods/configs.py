"""Finding a config by file or name, and overriding its options."""

import runpy
from pathlib import Path
from typing import Any

import jaxsurg
from jaxsurg import options
from jaxsurg.errors import InputError
from jaxsurg.methods.method import Config


def shipped(kind: str = "") -> dict[str, Path]:
    """The configs, or "sweeps", that come with the package: inside it in a wheel, and beside it in a checkout."""
    package = Path(jaxsurg.__file__).parent
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted((folder / kind).glob("[!_]*.py"))}


def load_file(name: str | Path, kind: str, function: str, wanted: Any) -> Any:
    """Runs a Python file, given by its path or the name of a shipped one, and returns what its `function` does."""
    path, noun = Path(name) if Path(name).is_file() else shipped(kind).get(str(name)), function.removeprefix("get_")
    if path is None:
        raise InputError(f"{name} is neither a file nor a shipped {noun} ({', '.join(shipped(kind))}).")
    try:
        found = runpy.run_path(str(path)).get(function, lambda: None)()
    except Exception as error:
        raise InputError(f"{path} failed with {type(error).__name__}: {error}") from error
    if not isinstance(found, wanted):
        raise InputError(f"{path} must define {function}(), which returns a {noun}.")
    return found


def load_config(name: str | Path) -> Config:
    """Runs a Python file, given by its path or the name of a shipped one, and returns its `get_config()`."""
    return load_file(name, "", "get_config", Config)


def require_valid(config: Config) -> None:
    if faults := list(options.faults(config)) or list(config.faults()):
        raise InputError("\n".join(faults))
