"""What happens to files that arrive: most are opened, parts lead to Merge, data to Append."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer, Signal

from h5studio.files.urls import is_url
from h5studio.gui.actions.tools import Tools
from h5studio.gui.subject import Place
from h5studio.gui.widgets.alerts import Alerts
from h5studio.gui.widgets.dropping import may_be_data
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.edits import new_data
    from h5studio.ops import merge
    from h5studio.ops.merging.records import Recognized
else:
    new_data = remote("h5studio.edits.new_data")
    merge = remote("h5studio.ops.merge")

# Some file managers start one process for each selected file.
_TOGETHER_SECONDS = 4.0
_OFFER_DELAY_MS = 300


class Opener(QObject):
    sorted_out = Signal()

    def __init__(self, workspace: Workspace, tools: Tools, alerts: Alerts) -> None:
        super().__init__(workspace)
        self._workspace, self._tools, self._alerts = workspace, tools, alerts
        self._offered: tuple[Recognized, Path, float] | None = None
        self._is_answered = False

    def open(self, files: Sequence[Path]) -> None:
        """Files chosen in a dialog, named as arguments or double-clicked."""
        if len(files) == 1:
            # One file opens whatever it is, so it need not wait to be recognised.
            self._workspace.open(files)
        self._sort_out(files, dropped=False, onto=None)

    def drop(self, files: Sequence[Path], onto: Place | None = None) -> None:
        self._sort_out(files, dropped=True, onto=onto)

    def drop_in(self, files: Sequence[Path], group: Place) -> None:
        self._sort_out(files, dropped=True, onto=None, group=group)

    def _open_or_bring(self, files: Sequence[Path], group: Place | None) -> None:
        """An array can be opened too, and is brought only where that is plainly meant."""
        workspace, lane = self._workspace, self._workspace.backend.lane(self)

        def proceed(data: list[Path]) -> None:
            from h5studio.formats.table import is_named_as_array
            from h5studio.gui.intents import BringData  # the first tree does not wait for it

            lane.deleteLater()
            owner = workspace.subject.owner if workspace.subject else None
            is_new = owner and owner.is_writable_hdf5 and not owner.root.children
            if not (group or is_new) and all(is_named_as_array(file) for file in data):
                data = []
            if data:
                workspace.edit_requested.emit(BringData(tuple(data), group))
            workspace.open(file for file in files if file not in data)
            self.sorted_out.emit()

        lane.ask(call(new_data.data_among, list(files)), proceed, lambda _: proceed([]))

    def _sort_out(
        self,
        files: Sequence[Path],
        *,
        dropped: bool,
        onto: Place | None,
        group: Place | None = None,
    ) -> None:
        if not files:
            return
        if any(map(is_url, files)):  # which can be neither merged nor appended
            self._workspace.open(files)
            return
        lane = self._workspace.backend.lane(self._workspace)
        is_open_already = len(files) == 1 and not dropped

        def proceed(found: "Recognized | None") -> None:
            lane.deleteLater()
            if found and found.files and is_open_already:
                self._offer(found, files[0])
            elif found and found.files:
                self._workspace.open(found.others)
                self._tools.merge(found.files)
            elif onto:
                self._tools.append(files, onto)
            elif dropped and any(map(may_be_data, files)):
                self._open_or_bring(files, group)
                return
            elif not is_open_already:
                self._workspace.open(files)
            self.sorted_out.emit()

        def ask() -> None:
            lane.ask(call(merge.recognize, list(files)), proceed, lambda _: proceed(None))

        # For an open file it is only an offer, which need not hold up the first rows.
        if is_open_already:
            QTimer.singleShot(_OFFER_DELAY_MS, self, ask)
        else:
            ask()

    def _offer(self, found: "Recognized", file: Path) -> None:
        earlier, self._offered = self._offered, (found, file, time.monotonic())
        if (
            earlier is None
            or earlier[0].files != found.files
            or earlier[1] == file
            or time.monotonic() - earlier[2] > _TOGETHER_SECONDS
        ):
            if earlier:
                self._alerts.dismiss(earlier[0].message)
            self._is_answered = False
            self._alerts.offer(found.message, "Merge…", lambda: self._tools.merge(found.files))
        elif not self._is_answered:
            self._is_answered = True
            self._alerts.dismiss(earlier[0].message)
            self._tools.merge(found.files)
