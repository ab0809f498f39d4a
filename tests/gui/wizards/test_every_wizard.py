"""The command that a wizard shows does the wizard's job."""

import pickle

import h5py
import numpy as np
import pytest
from click.testing import CliRunner

from h5studio.cli import operations as commands
from h5studio.cli.group import program
from h5studio.gui.wizards import (
    append,
    average,
    convert,
    export,
    extract,
    fuel,
    merge,
    repack,
    split,
    transplant,
)
from h5studio.gui.wizards.select import SelectWizard
from h5studio.ops.table import OPERATIONS
from tests.gui.driving import planned, select
from tests.systems import shell_words

OPENING = {
    "split": lambda space, a, b: split.SplitWizard(space, [a]),
    "merge": lambda space, a, b: merge.MergeWizard(space, [a, b]),
    "average": lambda space, a, b: average.AverageWizard(space, [a, b]),
    "transplant": lambda space, a, b: transplant.TransplantWizard(space, [a, b]),
    "extract": lambda space, a, b: extract.ExtractWizard(space, a, ["/x"]),
    "convert": lambda space, a, b: convert.ConvertWizard(space, [a]),
    "export": lambda space, a, b: export.ExportWizard(space, select(space, a, "/x")),
    "append": lambda space, a, b: append.AppendWizard(space, a, "/x", [b]),
    "repack": lambda space, a, b: repack.RepackWizard(space, select(space, a, "/x")),
    "select": lambda space, a, b: SelectWizard(space, a, "x > 0"),
    "fuel": lambda space, a, b: fuel.FuelWizard(space, [a, b]),
}
FILLING = {
    "select": lambda wizard: (wizard.division.setCurrentIndex(2), wizard.folds.setValue(2)),
    "split": lambda wizard: wizard.by_count.click(),
    "merge": lambda wizard: wizard.case.setCurrentIndex(wizard.case.findData("concat")),
    "average": lambda wizard: wizard.folds.set_extra(0, "1/3"),
    "convert": lambda wizard: wizard.drop_optimizer.click(),
    "export": lambda wizard: wizard.selection.setText("-2:"),
    "repack": lambda wizard: wizard.growth.setCurrentText("Fixed"),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_its_command_makes_the_same_plan(workspace, tmp_path, monkeypatch, name):
    files = tmp_path / "a b.h5", tmp_path / "c.h5"
    for shift, file in enumerate(files):
        with h5py.File(file, "w") as out:
            out.create_dataset("x", data=np.arange(4.0) + shift, maxshape=(None,))
    wizard = OPENING[name](workspace, *files)
    wizard.show()
    FILLING.get(name, id)(wizard)
    shown, plans = planned(wizard), []
    monkeypatch.setattr(commands, "run", lambda call, **_: plans.append(made(call)) or plans[0])
    words = [*shell_words(wizard.command_line.text())[1:], "--dry-run"]
    assert CliRunner().invoke(program, words, catch_exceptions=False).exit_code == 0
    (plan,) = plans
    assert (plan.inputs, plan.outputs) == (shown.inputs, shown.outputs)
    # Repack's last table has timings.
    assert (plan.report.headline, plan.report.facts, plan.report.tables[:1]) == (
        shown.report.headline,
        shown.report.facts,
        shown.report.tables[:1],
    )


def made(call):
    return pickle.loads(pickle.dumps(call))()
