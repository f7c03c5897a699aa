"""Objects as plain `{class_path, init_args}` data, which checkpoints and configs can hold."""

import functools
import importlib
import inspect
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from lightning_fair.specs.imports import import_class

#: Key of the marker that stands for a value which plain data cannot hold, such as a DataFrame.
NOT_STORED = "not_stored"


class Describable:
    """Base of settings objects, which keep each constructor argument in an attribute of the same name."""


def class_path(cls: type) -> str:
    """The import path of a class, through its package where the package offers it."""
    package = cls.__module__.rpartition(".")[0]
    if package and getattr(importlib.import_module(package), cls.__name__, None) is cls:
        return f"{package}.{cls.__name__}"
    return f"{cls.__module__}.{cls.__qualname__}"


def describe(value: Any) -> Any:
    """Turn a value into data that YAML and `torch.load(weights_only=True)` can read."""
    # An array with more axes may be people's rows.
    if isinstance(value, np.generic | np.ndarray) and value.ndim < 2:
        return describe(value.tolist())
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {describe(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, type):
        return class_path(value)
    if isinstance(value, functools.partial) and isinstance(value.func, type) and not value.args:
        return {"class_path": class_path(value.func), "init_args": describe(value.keywords)}
    if isinstance(value, Describable):
        names = inspect.signature(type(value)).parameters
        if all(hasattr(value, name) for name in names):
            arguments = {name: getattr(value, name) for name in names}
            return {"class_path": class_path(type(value)), "init_args": describe(arguments)}
    return {NOT_STORED: type(value).__name__}


def is_stored(described: Any) -> bool:
    """Whether `describe` kept the whole value."""
    if isinstance(described, dict):
        return NOT_STORED not in described and all(map(is_stored, described.values()))
    return not isinstance(described, list) or all(map(is_stored, described))


def constructor_arguments(instance: object) -> dict[str, Any]:
    """The arguments that `instance` is being built with. Call it from inside an `__init__`.

    A base class can so record the arguments of a subclass: the outermost call is the one to repeat.
    """
    arguments: dict[str, Any] = {}
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == "__init__":
            call = inspect.getargvalues(frame)
            if call.args and call.locals.get(call.args[0]) is instance:
                forwarded = call.locals[call.keywords] if call.keywords else {}
                # Positional `*args` have names only in the base class's frame, which was seen just before.
                positional = list(arguments)[: len(call.locals[call.varargs])] if call.varargs else []
                arguments = {
                    **{name: call.locals[name] for name in call.args[1:]},
                    **{name: arguments[name] for name in positional},
                    **forwarded,
                }
        frame = frame.f_back
    return arguments


def build(described: Any, expected: type | tuple[type, ...]) -> Any:
    """Undo `describe`, building only subclasses of the expected types."""
    if isinstance(described, list):
        return [build(item, expected) for item in described]
    if not isinstance(described, dict):
        return described
    if "class_path" in described:
        arguments = build(described.get("init_args") or {}, expected)
        return import_class(described["class_path"], expected)(**arguments)
    return {key: build(item, expected) for key, item in described.items()}
