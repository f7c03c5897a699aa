"""Importing what stored data names. An import runs code, so it needs the user's say-so before it happens.

That is given for this package, torch and Lightning; for modules that the program has imported; for those in
`LIGHTNING_FAIR_TRUST`, which `--trust` sets; and for the very files that the user named in a `fit` on this machine.
"""

import hashlib
import importlib
import importlib.util
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from lightning_fair.errors import InputError

TRUST = "LIGHTNING_FAIR_TRUST"
_ALWAYS = ("lightning_fair", "torch", "pytorch_lightning", "lightning_fabric")


def import_class(path: object, expected: type | tuple[type, ...]) -> type:
    """Import a class that stored data names, if it is trusted and a subclass of the expected type."""
    module_name, _, name = str(path).rpartition(".")
    if "lightning.pytorch" not in sys.modules:
        module_name = re.sub(r"^lightning\.pytorch\b", "pytorch_lightning", module_name)
    found = None
    # Importing a package's `__main__` would run it as a program.
    if all(map(str.isidentifier, module_name.split("."))) and not module_name.endswith(".__main__"):
        if not _is_trusted(module_name):
            raise _refusal(module_name)
        try:
            found = getattr(importlib.import_module(module_name), name)
        except (ImportError, AttributeError) as error:
            raise InputError(f"The stored class {path!r} cannot be imported: {error}.") from error
    if not (isinstance(found, type) and issubclass(found, expected)):
        names = " or ".join(base.__name__ for base in (expected if isinstance(expected, tuple) else [expected]))
        raise InputError(f"The stored class_path {path!r} is not a subclass of {names}, so it is not built.")
    return found


@contextmanager
def only_trusted(stored: Any) -> Iterator[None]:
    """Hold a parser of stored settings to the same rule. It imports any text that stands where it expects an object."""
    named, refused = _modules_in(stored), []
    trusted = list(filter(_is_trusted, named))

    def find_spec(name: str, *_: Any) -> None:
        # A setting can also name a YAML file in the working folder, which in turn names a module there.
        is_local = Path(f"{name}.py").is_file() or Path(name, "__init__.py").is_file()
        if (name in named or is_local) and not (_is_given(name) or any(_is_in(one, name) for one in trusted)):
            refused.append(name)
            raise ImportError(name)

    finder: Any = SimpleNamespace(find_spec=find_spec)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        if refused:
            raise _refusal(refused[0]) from None


def remember(settings: Any) -> None:
    """Trust from now on the imported modules that these settings name, each in the place where it now is."""
    for name in _modules_in(settings) & sys.modules.keys():
        # A run does not need a home folder that can be written.
        with suppress(OSError):
            if not _is_given(name):
                _marker(name).parent.mkdir(parents=True, exist_ok=True)
                _marker(name).touch()


def _refusal(module: str) -> InputError:
    return InputError(
        f"The checkpoint names the module {module!r}, whose code would run if it were imported. If you trust it, "
        f"pass --trust {module}, or in Python import it first."
    )


def _modules_in(settings: Any) -> set[str]:
    """Every name that would be imported if some text in the settings were an import path."""
    paths = re.findall(r"\w+(?:\.\w+)+", json.dumps(settings, default=str, ensure_ascii=False))
    return {path[: dot.start()] for path in paths for dot in re.finditer(r"\.", path)}


def _is_in(module: str, package: str) -> bool:
    return f"{module}.".startswith(f"{package}.")


def _is_given(module: str) -> bool:
    imported = ["lightning.pytorch", "lightning.fabric"] * ("lightning.pytorch" in sys.modules)
    return any(_is_in(module, package) for package in (*_ALWAYS, *imported, *os.environ.get(TRUST, "").split(",")))


def _is_trusted(module: str) -> bool:
    return module in sys.modules or _is_given(module) or _marker(module).exists()


def _marker(module: str) -> Path:
    """A file whose name stands for a module and its place, so that a namesake in another folder is not trusted."""
    from platformdirs import user_state_dir

    top, *inner = module.split(".")
    # Neither way of finding a module imports it or its parents.
    spec = getattr(sys.modules[top], "__spec__", None) if top in sys.modules else importlib.util.find_spec(top)
    places = [module]
    for name in [*inner, ""]:
        places += [os.path.realpath(spec.origin)] if spec and spec.origin else []
        spec = spec and PathFinder.find_spec(name, list(spec.submodule_search_locations or ())) if name else None
    folder = os.environ.get("LIGHTNING_FAIR_STATE") or user_state_dir("lightning_fair")
    return Path(folder, "trusted", hashlib.sha256(ascii(places).encode()).hexdigest())
