"""What other programs can rely on, as data. `python -m tests.released.surface` prints it."""

import inspect
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import h5py
import numpy as np

import h5studio
from h5studio.cli.group import program
from tests.samples import DEMO

_OFFERED_DUNDERS = {"__init__", "__iter__", "__len__", "__enter__", "__exit__", "__getitem__"}


def commands():
    """For each command, its arguments by position and its flags by spelling."""
    context = click.Context(program)
    named = {name: program.get_command(context, name) for name in program.list_commands(context)}
    return {name: _parameters(command) for name, command in {"": program, **named}.items()}


def _parameters(command):
    found = {}
    for position, parameter in enumerate(command.params):
        info = parameter.to_info_dict()
        facts = {
            "takes": 0 if info.get("is_flag") else info["nargs"],
            "repeats": info["multiple"],
            "required": info["required"],
            "choices": sorted(info["type"].get("choices", ())),
        }
        if isinstance(parameter, click.Argument):
            position = sum(isinstance(p, click.Argument) for p in command.params[:position])
            found[f"argument {position + 1}"] = facts
        else:
            found.update(dict.fromkeys(parameter.opts + parameter.secondary_opts, facts))
    return found


def signatures():
    """The parameters of every offered function and method, as [name, kind, default]."""
    with h5studio.open(DEMO / "shapes.h5") as source:
        found = {
            f"open().{name}": _signature(getattr(type(source), name))
            for name in ("walk", "attrs", "read", "close", "__enter__")
        }
    offered = {name: getattr(h5studio, name) for name in h5studio.__all__}
    offered["edit()"] = type(h5studio.edit(DEMO / "shapes.h5"))
    for name, item in offered.items():
        if not inspect.isclass(item):
            found[name] = _signature(item)
            continue
        for member, value in inspect.getmembers(item):
            if member.startswith("_") and member not in _OFFERED_DUNDERS:
                continue
            if inspect.isfunction(value) and f"{name}.{member}" != "edit().__init__":
                found[f"{name}.{member}"] = _signature(value)
            elif isinstance(value, property):
                found[f"{name}.{member}"] = []
    return found


def _signature(function):
    return [
        [
            name,
            parameter.kind.name,
            None if parameter.default is parameter.empty else repr(parameter.default),
        ]
        for name, parameter in inspect.signature(function).parameters.items()
    ]


def exceptions():
    """Each offered exception, with the offered and built-in classes that catch it."""
    offered = {name: getattr(h5studio, name) for name in h5studio.__all__}
    return {
        name: [base.__name__ for base in item.__mro__]
        for name, item in offered.items()
        if inspect.isclass(item) and issubclass(item, Exception)
    }


def json_keys(folder):
    """For each way to get JSON, the paths of its keys and the types of their values."""
    for name, shift in (("a.h5", 0), ("b.h5", 1)):
        with h5py.File(folder / name, "w") as file:
            file.attrs["note"] = shift
            file[f"only_{shift}"] = [1]
            rows = np.r_[np.arange(7.0) + shift, np.nan].reshape(4, 2)
            data = file.create_dataset("x", data=rows, maxshape=(None, 2), compression="gzip")
            data.attrs.update(units="m", last_index=4)
            file["y"] = [0, 1, 1, 2 + shift]
            file["table"] = np.array([(1, 2.0)] * 4, "i4,f4")
            file["text"] = ["a", "b", "c", "d"]
            file["soft"] = h5py.SoftLink("/x")
    with h5py.File(folder / "set.h5", "w") as file:
        file["x"] = np.arange(10)
    _run(folder, "fuel set.h5 --split train=0:8 --split test=8:10")
    for index in range(3):
        (folder / f"f{index}.h5").write_bytes((DEMO / f"shared_fold{index}.h5").read_bytes())
    asked = (
        "ls a.h5",
        "show a.h5 /x",
        "show a.h5 /",
        "stats a.h5 --robust",
        "stats a.h5 /x",
        "check a.h5",
        "diff a.h5 b.h5",
        "diff f0.h5 f1.h5 f2.h5 --weights-only",
        "fuel set.h5",
    )
    return {
        line: sorted(set(_keys(json.loads(_run(folder, f"{line} --json")), ""))) for line in asked
    }


def _run(folder, line):
    command = [sys.executable, "-m", "h5studio", *line.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout


def _keys(value, path):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _keys(inner, f"{path}.{key}")
    elif isinstance(value, list) and value:
        for inner in value:
            yield from _keys(inner, f"{path}[]")
    elif value is None or value == []:
        yield path
    else:
        kind = {str: "text", bool: "flag"}.get(type(value), "number")
        yield f"{path}: {kind}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        surface = {
            "all": h5studio.__all__,
            "commands": commands(),
            "signatures": signatures(),
            "exceptions": exceptions(),
            "json": json_keys(Path(scratch)),
        }
    sections = (
        f' "{section}": {json.dumps(content)}'
        if isinstance(content, list)
        else f' "{section}": {{\n'
        + ",\n".join(f"  {json.dumps(key)}: {json.dumps(item)}" for key, item in content.items())
        + "\n }"
        for section, content in surface.items()
    )
    print("{\n" + ",\n".join(sections) + "\n}")
