"""Finding a config by file or name, checking it, and rebuilding the one that a run has stored."""

import ast
import dataclasses
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import jaxsurg
from jaxsurg import options
from jaxsurg.errors import InputError
from jaxsurg.methods.base import Method
from jaxsurg.storage import digest

OWN_CLASSES = "own_classes"
"""The entry of a stored config that lists the classes in it which are the user's own."""
STARTED_FROM = "init"
"""The entry of a stored config that identifies the run whose weights it started from."""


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
    # The file becomes a module, since its classes' options and docstrings are later looked up through their module.
    module = ModuleType(f"config_{digest(str(path.resolve()))}")
    module.__file__, sys.modules[module.__name__] = str(path.resolve()), module
    try:
        exec(compile(path.read_bytes(), module.__file__, "exec"), vars(module))
        found = getattr(module, function, lambda: None)()
    except Exception as error:
        raise InputError(f"{path} failed with {type(error).__name__}: {error}") from error
    if not isinstance(found, wanted):
        raise InputError(f"{path} must define {function}(), which returns a {noun}.")
    return found


def load_config(name: Method | str | Path) -> Method:
    """Runs a Python file, given by its path or the name of a shipped one, and returns its `get_config()`."""
    return name if isinstance(name, Method) else load_file(name, "", "get_config", Method)


def require_valid(config: Method) -> None:
    if faults := list(options.faults(config)) or list(config.faults()):
        raise InputError("\n".join(faults))


def _own_classes(tree: Any) -> list[type]:
    """The classes in a tree of dataclasses that were defined outside this package."""
    own = [] if type(tree).__module__.startswith("jaxsurg.") else [type(tree)]
    for value in (getattr(tree, field.name, None) for field in dataclasses.fields(tree)):
        own += _own_classes(value) if dataclasses.is_dataclass(value) else []
    return own


def own_code(tree: Any) -> str:
    """A hash of the code that defines the user's own classes in a config or module, since those have no version.

    Comments and layout do not count. A class without a file, as in a notebook, shares nothing with any other.
    """
    files = {own: Path(getattr(sys.modules.get(own.__module__), "__file__", "")) for own in _own_classes(tree)}
    return digest(
        [
            (own.__name__, ast.dump(ast.parse(file.read_bytes())) if file.is_file() else [os.getpid(), id(own)])
            for own, file in files.items()
        ]
    )


def to_stored(config: Method) -> dict[str, Any]:
    """The content of a run's config.json."""
    own = [kind.__name__ for kind in _own_classes(config)]
    return {"method": config.method, **({OWN_CLASSES: own} if own else {}), **dataclasses.asdict(config)}


def from_stored(stored: Mapping[str, Any], folder: Path, given: Method | str | Path | None) -> Method:
    """A run's config. It runs no code from the run, so the user's own classes come from the config that is `given`."""
    template = None if given is None else load_config(given)
    # Formats 1 and 2 did not record which classes were the user's own.
    may_have_own_classes = OWN_CLASSES in stored or stored["format"] < 3
    if template is None or template.method != stored["method"] or not may_have_own_classes:
        # Each of the package's methods has a shipped config of the same name.
        template = load_config(shipped()[stored["method"]]) if stored["method"] in shipped() else None
    expected = {} if template is None else to_stored(template)
    has_unknown_options = bool(set(stored) - set(expected) - {"format", STARTED_FROM})
    has_other_classes = stored["format"] > 2 and stored.get(OWN_CLASSES) != expected.get(OWN_CLASSES)
    if template is None or has_unknown_options or has_other_classes:
        classes = " and ".join(stored.get(OWN_CLASSES, ["classes that jaxsurg does not have"]))
        raise InputError(
            f"{folder} is a run of {stored['method']}, made with {classes}. Give the file that defines its config "
            "with --config."
        )
    require_valid(restored := options.from_json(template, stored))
    return restored
