"""Cutting the parser's account of every type that it tried down to the cause.

The parser raises one type for every mistake, with the causes only in its text. Nothing here changes what a run does.
"""

import re
import sys

from lightning_fair.adversaries import Adversary
from lightning_fair.constraints import GapGoal
from lightning_fair.datamodules import BaseTabularDataModule
from lightning_fair.errors import listed
from lightning_fair.namespace import MIXED, OTHER
from lightning_fair.networks import Architecture

#: Arguments that take a class by its short name, with the base of those classes.
BASES: dict[str, type] = {
    "adversary": Adversary,
    "network": Architecture,
    "constraint": GapGoal,
    "data": BaseTabularDataModule,
}
KEY = re.compile(r'Parser key "(.+?)":?')
NOISE = re.compile(
    r"Does not validate against|Subtypes:|Errors:|Given value|Expected a path but|Expected a <class 'NoneType'>"
    r"|Problem with given class_path|Run with --"
)


def short_message(message: str) -> str:
    keys = KEY.findall(message)
    if not keys:
        return message
    name = ".".join(dict.fromkeys(keys))
    if unknown := re.search(r"Expected a dot import path string: (.+)", message):
        base = BASES.get(keys[-1])
        known: list[type] = base.__subclasses__() if base else []
        advice = f"Choose from {listed(one.__name__ for one in known)}, or give" if known else "Give"
        return f"--{name}: unknown class {unknown[1]!r}. {advice} a full import path."
    lines = (line.strip(" -") for line in KEY.sub("", message).splitlines())
    causes = [line for line in dict.fromkeys(lines) if line and not NOISE.match(line)]
    # Beside a real cause, the other members of a union only add that the value is not of their type.
    causes = [line for line in causes if not line.startswith(("Expected a", "Import path"))] or causes[-1:]
    given = re.search(r"Given value: (?!Namespace|NestedArg)(.{1,60})$", message, re.MULTILINE)
    text = re.sub(r"typing\.|<class |(?<=')>", "", "; ".join(causes[:3]))
    if "is not accepted" in text and keys[-1] in BASES:
        text += f". If it belongs to another class, name that first, with --{name}=CLASS."
    if OTHER in sys.modules and "Import path" in text:
        text += f". {MIXED}"
    return f"--{name}: {text}" + (f" (given {given[1]})" if given and given[1] not in text else "")
