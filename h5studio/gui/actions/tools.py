"""The actions that open a wizard. Each is imported when first used, which keeps launch quick."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QWidget

from h5studio.core.paths import ROOT, name, parent
from h5studio.core.records import Trait
from h5studio.gui.actions.action import DATASET, FILE, OBJECT, Action
from h5studio.gui.subject import OpenFile
from h5studio.gui.workspace import Workspace
from h5studio.ops import table


class Tools:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def show(self, window: QWidget) -> None:
        """In a turn of its own, since building it has taken one."""
        self._workspace.backend.turns.soon(window.show)

    def actions(self) -> list[Action]:
        return [
            _tool(table.SPLIT, "&Split into Parts…", 1, self.split, "Ctrl+Shift+L", icon="split"),
            _tool(
                table.MERGE, "&Merge Parts or Files…", 1, self.merge, "Ctrl+Shift+M", icon="merge"
            ),
            _tool(
                table.AVERAGE, "&Average Models…", 1, self.average, "Ctrl+Shift+A", icon="average"
            ),
            Action(
                "compare",
                "&Compare Files…",
                "Tools/1",
                self.compare,
                tip="Compare files, tensor by tensor",
                shortcut="Ctrl+Shift+D",
                icon="compare",
                context=FILE,
            ),
            _tool(table.TRANSPLANT, "&Transplant Weights…", 1, self.transplant),
            _tool(table.CONVERT, "Con&vert to Another Format…", 2, self.convert, icon="convert"),
            _tool(
                table.EXPORT,
                "&Export Dataset…",
                2,
                self.export,
                "Ctrl+E",
                DATASET,
                icon="export",
                enabled=self._is_dataset,
            ),
            _tool(
                table.EXTRACT,
                "E&xtract to a New File…",
                2,
                self.extract,
                context=OBJECT,
                enabled=lambda: self._is_hdf5() and bool(self._selected_paths()),
            ),
            _tool(
                table.APPEND,
                "A&ppend Rows…",
                3,
                self.append,
                context=DATASET,
                icon="import",
                enabled=lambda: self._is_dataset() and self._is_editable(),
            ),
            _tool(
                table.REPACK,
                "&Repack to Compress or Rechunk…",
                3,
                self.repack,
                context=FILE + DATASET,
                enabled=self._is_editable,
            ),
            _tool(table.SELECT, "Se&lect or Divide Rows…", 3, self.select, enabled=self._is_hdf5),
            _tool(
                table.FUEL,
                "Mar&k Train and Test Rows…",
                3,
                self.fuel,
                context=(),
                enabled=self._is_editable,
            ),
        ]

    def split(self) -> None:
        from h5studio.gui.wizards.split import SplitWizard

        self.show(SplitWizard(self._workspace, self._selected_files()))

    def merge(self, files: Sequence[Path] = ()) -> None:
        from h5studio.gui.wizards.merge import MergeWizard

        self.show(MergeWizard(self._workspace, files or self._selected_files()))

    def average(self) -> None:
        from h5studio.gui.wizards.average import AverageWizard

        chosen = self._selected_files()
        wizard = AverageWizard(self._workspace, chosen if len(chosen) > 1 else ())
        if len(chosen) <= 1:
            wizard.find_folds([*chosen, *map(self._workspace.on_disk, self._workspace.files)])
        self.show(wizard)

    def transplant(self) -> None:
        from h5studio.gui.wizards.transplant import TransplantWizard

        self.show(TransplantWizard(self._workspace, self._selected_files()))

    def compare(self) -> None:
        from h5studio.gui.compare.window import CompareWindow

        self.show(CompareWindow(self._workspace, self._several_files()))

    def convert(self) -> None:
        from h5studio.gui.wizards.convert import ConvertWizard

        self.show(ConvertWizard(self._workspace, self._selected_files()))

    def export(self) -> None:
        from h5studio.gui.wizards.export import ExportWizard

        if subject := self._workspace.subject:
            self.show(ExportWizard(self._workspace, subject))

    def extract(self) -> None:
        from h5studio.gui.wizards.extract import ExtractWizard

        if subject := self._workspace.subject:
            self.show(
                ExtractWizard(
                    self._workspace, subject.owner.document.on_disk, self._selected_paths()
                )
            )

    def append(self, files: Sequence[Path] = (), place: tuple[Path, str] | None = None) -> None:
        from h5studio.gui.wizards.append import AppendWizard

        if place := place or self._workspace.place:
            self.show(AppendWizard(self._workspace, *place, files))

    def repack(self) -> None:
        from h5studio.gui.wizards.repack import RepackWizard

        if subject := self._workspace.subject:
            self.show(RepackWizard(self._workspace, subject))

    def select(self) -> None:
        from h5studio.gui.wizards.select import SelectWizard

        if subject := self._workspace.subject:
            self.show(SelectWizard(self._workspace, subject.owner.document.on_disk))

    def fuel(self) -> None:
        from h5studio.gui.wizards.fuel import FuelWizard

        names = [name(path) for path in self._selected_paths() if parent(path) == ROOT]
        # One row is selected whatever the person has in mind, and its labels should not be lost.
        datasets = names if len(names) > 1 else ()
        self.show(FuelWizard(self._workspace, self._selected_files(), datasets))

    def _several_files(self) -> list[Path]:
        """The selected files; or, as one is no use here, all the open ones that look like it."""
        selected, files = self._workspace.selected_files, self._workspace.files
        if len(selected) != 1 or selected[0] not in files:
            return self._selected_files()
        alike = (entry for entry in files.values() if _are_alike(entry, files[selected[0]]))
        return [entry.document.on_disk for entry in alike]

    def _selected_files(self) -> list[Path]:
        return [*map(self._workspace.on_disk, self._workspace.selected_files)]

    def _selected_paths(self) -> list[str]:
        file = self._workspace.subject.file if self._workspace.subject else None
        return [path for owner, path in self._workspace.selection if owner == file and path != ROOT]

    def _is_dataset(self) -> bool:
        subject = self._workspace.subject
        return subject is not None and subject.node.is_dataset

    def _is_hdf5(self) -> bool:
        subject = self._workspace.subject
        return subject is not None and Trait.NATIVE in subject.owner.info.traits

    def _is_editable(self) -> bool:
        subject = self._workspace.subject
        return subject is not None and subject.owner.is_writable_hdf5


def _tool(
    operation: table.Operation,
    title: str,
    group: int,
    run: Callable[[], None],
    shortcut: str = "",
    context: tuple[str, ...] = FILE,
    **more: Any,
) -> Action:
    menu, tip = f"Tools/{group}", operation.summary
    return Action(operation.name, title, menu, run, tip, shortcut, context=context, **more)


def _are_alike(one: OpenFile, other: OpenFile) -> bool:
    return (one.info.format, one.root.children) == (other.info.format, other.root.children)
