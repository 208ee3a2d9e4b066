"""Finding a config by file or name, and overriding its options."""

import runpy
from pathlib import Path

import jaxsurg
from jaxsurg import options
from jaxsurg.errors import InputError
from jaxsurg.methods.method import Config


def shipped() -> dict[str, Path]:
    """The configs that come with the package: inside it in a wheel, and beside it in a checkout."""
    package = Path(jaxsurg.__file__).parent
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def load_config(name: str | Path) -> Config:
    """Runs a Python file, given by its path or the name of a shipped one, and returns its `get_config()`."""
    path = Path(name) if Path(name).is_file() else shipped().get(str(name))
    if path is None:
        raise InputError(f"{name} is neither a file nor a shipped config ({', '.join(shipped())}).")
    try:
        config = runpy.run_path(str(path)).get("get_config", lambda: None)()
    except Exception as error:
        raise InputError(f"{path} failed with {type(error).__name__}: {error}") from error
    if not isinstance(config, Config):
        raise InputError(f"{path} must define get_config(), which returns a config such as GradConfig.")
    return config


def require_valid(config: Config) -> None:
    if faults := list(options.faults(config)) or list(config.faults()):
        raise InputError("\n".join(faults))
