"""What every row of the table of operations promises."""

import inspect
import os
import pickle
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from click.testing import CliRunner

import h5studio
from h5studio.cli import operations as commands
from h5studio.cli.group import program
from h5studio.core import options
from h5studio.core.errors import OutputExistsError, WriteError
from h5studio.hdf5.repacking.options import FLOATS
from h5studio.ops.averaging.options import Method
from h5studio.ops.merging.records import Case, OnConflict
from h5studio.ops.table import AVERAGE, MERGE, OPERATIONS, REPACK
from h5studio.workers.operations import planning
from h5studio.workers.worker import Worker

# For each operation: a job with its output, in the folder that the fixture makes.
JOBS = {
    "split": ("split a.h5 --parts 1 -o .", "a.part01of01.h5"),
    "merge": ("merge a.h5 b.h5 -o out.h5 --on-conflict first", "out.h5"),
    "average": ("average a.h5 b.h5 -o out.h5 --weights 2,1", "out.h5"),
    "transplant": ("transplant a.h5 b.h5 -o out.h5 --pair x=x --keep y", "out.h5"),
    "extract": ("extract a.h5 /x /y -o out.h5", "out.h5"),
    "convert": ("convert a.h5 -o out.h5 --spare-rows", "out.h5"),
    "export": ("export a.h5 /x -o out.npy --slice 1:3", "out.npy"),
    "append": ("append a.h5 /x b.h5:/x --with /y b.h5:/y --axis 0 --header-row 0", "a.h5"),
    "repack": ("repack a.h5 -o out.h5 --fixed --compression gzip:6 --only /x", "out.h5"),
    "select": ("select a.h5 -o out.h5 --where x>0 --rows 0:3 --unique y", "out.h5"),
    "fuel": ("fuel a.h5 --split a=0.5 --split b=0.5 --source x -o out.h5", "out.h5"),
}
NEW_FILES = [name for name in OPERATIONS if JOBS[name][1] != "a.h5"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Commands do their work in this process."""
    for shift, name in enumerate(("a.h5", "b.h5")):
        with h5py.File(tmp_path / name, "w") as file:
            for path in "xy":
                file.create_dataset(path, data=np.arange(4.0) + shift, maxshape=(None,))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(commands, "run", lambda call, **_: pickle.loads(pickle.dumps(call))())


def invoke(line):
    result = CliRunner().invoke(program, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def contents():
    return {file.name: file.read_bytes() for file in Path().iterdir()}


@pytest.mark.parametrize("name", OPERATIONS)
def test_a_dry_run_writes_nothing_and_a_real_one_only_its_output(name):
    (line, output), before = JOBS[name], contents()
    assert "Dry run" in invoke(f"{line} --dry-run")
    assert contents() == before
    invoke(line)
    assert [file for file, data in contents().items() if data != before.get(file)] == [output]


@pytest.mark.parametrize("name", NEW_FILES)
def test_an_existing_output_is_replaced_only_by_force(name):
    line, output = JOBS[name]
    Path(output).write_bytes(b"precious")
    with pytest.raises(OutputExistsError):
        invoke(f"{line} --dry-run")
    invoke(f"{line} --force")
    assert Path(output).read_bytes() != b"precious"


@pytest.mark.parametrize("name", NEW_FILES)
def test_force_never_replaces_an_input(name):
    line, output = JOBS[name]
    Path(output).hardlink_to("a.h5")
    with pytest.raises(WriteError, match="would replace an input"):
        invoke(f"{line} --force --dry-run")


@pytest.mark.parametrize("name", NEW_FILES)
def test_force_never_replaces_a_file_that_an_input_names(name):
    line, output = JOBS[name]
    with h5py.File(output, "w") as file:
        file["far"] = [1]
    for each in ("a.h5", "b.h5"):
        with h5py.File(each, "a") as file:
            file["g/link"] = h5py.ExternalLink(output, "/far")
    before = contents()
    with pytest.raises(WriteError, match="needs for /g/link"):
        invoke(f"{line} --force")
    assert contents() == before


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_command_that_a_wizard_shows_gives_the_values_it_was_made_from(name):
    operation, command = OPERATIONS[name], program.get_command(None, name)

    def parsed(words):
        return operation.given(command.make_context(name, words[1:]).params)

    values = parsed(JOBS[name][0].split())
    assert parsed(operation.command(values)) == values
    words = [word.replace(os.sep, "/") for word in operation.command(values)]
    assert sorted(words) == sorted(JOBS[name][0].split())


@pytest.mark.parametrize("name", sorted(OPERATIONS.keys() & set(h5studio.__all__)))
def test_a_public_function_has_the_keywords_and_defaults_of_its_row(name):
    parameters = inspect.signature(getattr(h5studio, name)).parameters.values()
    keywords = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY}
    flagged = [option for option in OPERATIONS[name].options if option.flags]
    assert keywords == {option.name: option.default for option in flagged if option.name != "out"}


def test_a_flag_needs_its_value_and_growth_is_kept_unless_given():
    command = program.get_command(None, "repack")
    assert command.make_context("repack", ["a.h5", "-o", "-b.h5"]).params["growable"] is None
    assert "requires an argument" in CliRunner().invoke(command, ["a.h5", "-o"]).output


def test_the_choices_are_those_that_the_operations_know():
    assert list(AVERAGE.option("method").choices) == list(Method)
    assert list(MERGE.option("case").choices) == list(Case)
    assert list(MERGE.option("on_conflict").choices) == list(OnConflict)
    assert tuple(REPACK.option("floats").choices) == FLOATS


@pytest.mark.parametrize(
    ("interface", "spelled"),
    [
        ("command", ["--force", "--method median", "--like", "--text-column 2"]),
        ("python", ["force=True", 'method="median"', "like=...", 'text_columns=["2"]']),
        (
            "window",
            [
                '"Replace the existing output"',
                '"Method" set to Median',
                '"Like"',
                '"Text columns" set to 2',
            ],
        ),
    ],
)
def test_an_option_is_spelled_for_the_interface(monkeypatch, interface, spelled):
    monkeypatch.setattr(options, "_interface", interface)
    method, column = AVERAGE.option("method").set_to("median"), options.TEXT_COLUMN.set_to(2)
    assert [str(options.FORCE), method, str(options.LIKE), column] == spelled


@pytest.mark.parametrize(
    ("interface", "advice"), [("command", "--force"), ("window", '"Replace the existing output"')]
)
def test_a_working_process_advises_for_its_interface_and_leaves_names_alone(interface, advice):
    out = Path("old --force (--like).npz").absolute()
    out.touch()
    job = planning(OPERATIONS["convert"], {"file": "a.h5", "out": out}, is_preview=False)
    with Worker(interface=interface) as worker, pytest.raises(OutputExistsError) as raised:
        worker.run(job)
    assert str(raised.value).startswith(str(out)) and raised.value.advice.endswith(advice)


def test_the_table_imports_no_operation():
    script = "import sys, h5studio.cli.main; print(*(m for m in sys.modules if '.ops.' in m))"
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [
        b"h5studio.ops.table"
    ]
