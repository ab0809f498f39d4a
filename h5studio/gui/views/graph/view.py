"""A model's graph, or the map of its parameters where the file has no wiring."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QTimer
from PySide6.QtGui import QDragEnterEvent, QDropEvent

from h5studio.analysis.activations.records import Use
from h5studio.analysis.diagrams import marks
from h5studio.analysis.diagrams.records import TOP, Diagram, Wishes
from h5studio.core import paths
from h5studio.core.records import Document
from h5studio.core.text import counted
from h5studio.gui.subject import Place, Subject
from h5studio.gui.views.framed import FramedView
from h5studio.gui.views.graph.canvas import MARGIN, Canvas
from h5studio.gui.views.graph.colouring import ACTIVATIONS, READING, SILENT, Colouring
from h5studio.gui.views.graph.painting import LEGEND_HEIGHT
from h5studio.gui.views.graph.running.panel import SILENCE, RunPanel
from h5studio.gui.views.graph.scene import Scene
from h5studio.gui.widgets import dialogs
from h5studio.gui.widgets.boxes import SPRING, extend, one_above_another
from h5studio.gui.widgets.buttons import IconButton, filter_field, flat_button
from h5studio.gui.widgets.dropping import dropped_files, take_as_copy
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.analysis.diagrams import drawing
else:
    drawing = remote("h5studio.analysis.diagrams.drawing")


class GraphView(FramedView):
    def __init__(self, workspace: Workspace) -> None:
        self.canvas = canvas = Canvas()
        self._halves = one_above_another(canvas)
        super().__init__(workspace, self._halves, gap=4)
        self.setFocusProxy(canvas)
        self.setAcceptDrops(True)
        self.panel: RunPanel | None = None  # built when data first comes
        self._document: Document | None = None  # that the scene is of
        self._wishes = Wishes()
        self._is_picking = False  # the next subject comes from a pick in the graph
        self._place: Place | None = None  # the subject that the graph last followed
        self._has_old_values = False
        self._matches: list[int] = []
        self.search = filter_field("Find a layer", self._search)
        self.search.setMaximumWidth(170)
        self.search.returnPressed.connect(self._next_match)
        self.colouring = Colouring(workspace)
        self.colouring.changed.connect(self._show_values)
        self.up = IconButton("up", "Back to the Larger Map (Backspace)", self._go_up)
        self.fold = flat_button("Fold", lambda: self.fold_all(True), "Fold every block")
        self.unfold = flat_button("Unfold", lambda: self.fold_all(False), "Unfold every block")
        fit = IconButton("fit", "Fit (0). Ctrl and the wheel zoom", canvas.fit)
        tip = "Run the model on a data file. You can also drop one on the graph"
        self.run = flat_button("Run…", self._ask_for_data, tip)
        buttons = self.run, self.up, self.fold, self.unfold, fit, canvas.save_button()
        extend(self.tools, (self.search, 3), self.colouring, SPRING, *buttons)
        self.up.hide()
        canvas.picked.connect(self.pick)
        canvas.opened.connect(self._open)
        canvas.toggled.connect(self.toggle)
        canvas.left.connect(self._go_up)
        self._refit = QTimer(self, singleShot=True, interval=80)
        self._refit.timeout.connect(self._fit_map)
        canvas.resized.connect(self._refit.start)

    def follows(self, subject: Subject) -> bool:
        is_same_file = self.subject is not None and self.subject.file == subject.file
        return is_same_file and (self._is_picking or bool(subject.entry and subject.node.is_group))

    def request(self, subject: Subject) -> None:
        is_picked, self._is_picking = self._is_picking, False
        if self.panel:
            self.panel.follow(subject.owner.document)
        if self._document is None or self._document.file != subject.file:
            self._forget()
        if self.canvas.scene is None or subject.owner.document is not self._document:
            self._lay_out(self._wishes)
            return
        self.colouring.follow(subject)
        if is_picked:
            self._place = subject.place
        else:
            self._follow_tree(subject)
        self.done(self._note())

    def _forget(self) -> None:
        self._wishes = Wishes()
        self.canvas.scene = self.canvas.current = self._document = None
        self.say("Laying out the graph…", icon="layers")

    def leave(self) -> None:
        """The scene stays, so that the way back finds it as it was."""
        super().leave()
        self._is_picking = False
        self.colouring.follow(None)
        if self.panel:
            self.panel.follow(None)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        """Any other drop goes on to the window, which opens the files."""
        if self.canvas.scene and not self.canvas.scene.is_map and len(dropped_files(event)) == 1:
            take_as_copy(event)
        else:
            event.ignore()

    def dropEvent(self, event: QDropEvent) -> None:
        take_as_copy(event)
        self.run_on(dropped_files(event)[0], is_dropped=True)

    def run_on(self, data: Path, *, is_dropped: bool = False) -> None:
        if not self.subject:
            return
        if not self.panel:
            self.panel = panel = RunPanel(self.workspace)
            self._halves.addWidget(panel)
            self._halves.setSizes([self.height() // 2] * 2)
            panel.hide()
            panel.changed.connect(self._show_runs)
            panel.turned.connect(
                lambda to: self.colouring.choose(SILENT if to == SILENCE else ACTIVATIONS)
            )
            panel.pointed.connect(self.readout.setText)
            panel.layer_chosen.connect(self._go_to_use)
        self.panel.follow(self.subject.owner.document)
        self.panel.take(data, is_dropped=is_dropped)

    def _ask_for_data(self) -> None:
        start = self.subject.file.parent if self.subject else None
        dialogs.choose_files(self, "Run the model on", lambda x: self.run_on(x[0]), start=start)

    def _show_runs(self) -> None:
        if panel := self.panel:
            shows_layers = bool(panel.run.layers if panel.run else panel.data)
            self.colouring.show_runs(shows_layers, panel.run, panel.census)
            self._show_activation()

    def _show_activation(self) -> None:
        """Of the selected part, or else of the output."""
        panel, scene, number = self.panel, self.canvas.scene, self.canvas.current
        if not (panel and scene and (run := panel.run)):
            return
        if number is None or not run.layers:
            panel.show_activation(run.outputs[panel.output.currentIndex()], run.output)
        else:
            found = marks.activations_of(scene.diagram.parts, run).get(number)
            panel.show_activation(scene.parts[number].label, found)

    def _go_to_use(self, use: Use) -> None:
        uses = marks.uses_of(self.canvas.scene.diagram.parts) if self.canvas.scene else {}
        if (number := next((n for n, own in uses.items() if own == use), None)) is not None:
            self._bring_up(number)
            self.pick(number)

    def pick(self, number: int) -> None:
        """Select a part here, and in the tree if it has a row there."""
        scene, subject = self.canvas.scene, self.subject
        if not (scene and subject):
            return
        self._mark(number)
        part, outline = scene.parts[number], self.workspace.outlines.of(subject.file)
        key = outline.key_named(part.name.lstrip("/")) if part.name else ""
        if part.is_layer and (part.name in outline.layers or not outline):
            self._is_picking = True
            self.workspace.go_to_layer(subject.file, part.name)
        elif key in outline.entries:
            self._is_picking = True
            self.workspace.go_to(subject.file, key)

    def toggle(self, number: int) -> None:
        """Fold or unfold a block. For a layer, fold the block around it."""
        if scene := self.canvas.scene:
            number = number if scene.parts[number].members else scene.parts[number].parent
            if number not in scene.boxes:
                return
            is_open = scene.boxes[number].is_frame
            if scene.is_map and not is_open and not self._wishes.folded.get(number):
                self._lay_out(replace(self._wishes, root=number))
            else:
                self._refold({number: is_open}, anchor=number)

    def fold_all(self, is_folded: bool) -> None:
        if scene := self.canvas.scene:
            blocks = [n for n, part in enumerate(scene.parts) if part.members and n != TOP]
            self._refold(dict.fromkeys(blocks, is_folded))

    def _refold(self, folded: Mapping[int, bool], anchor: int | None = None) -> None:
        self._lay_out(replace(self._wishes, folded={**self._wishes.folded, **folded}), anchor)

    def _open(self, number: int) -> None:
        if not (scene := self.canvas.scene):
            return
        if not scene.parts[number].members:
            if scene.parts[number].name:
                self.handed_over.emit("", ())
        elif scene.is_map:
            self._lay_out(replace(self._wishes, root=number))
        else:
            self.toggle(number)

    def _go_up(self) -> None:
        if (scene := self.canvas.scene) and self._wishes.root != TOP:
            self._lay_out(replace(self._wishes, root=scene.parts[self._wishes.root].parent))

    def _room(self) -> tuple[float, float]:
        width, height = self.pages.width(), self.pages.height() - LEGEND_HEIGHT
        return max(100, width - 2 * MARGIN), max(100, height - 2 * MARGIN)

    def _fit_map(self) -> None:
        scene = self.canvas.scene
        if scene and scene.is_map and self._wishes.room != self._room():
            self._lay_out(self._wishes)

    def _lay_out(self, wishes: Wishes, anchor: int | None = None) -> None:
        """`anchor` is a part that stays where it is on the screen."""
        if not (subject := self.subject):
            return
        self._wishes = wishes = replace(wishes, room=self._room())

        def take(diagram: Diagram | None) -> None:
            if diagram:
                self._show(diagram, anchor)
            else:
                self.reading.scan(call(drawing.diagram_of, subject.source, wishes), take, self.fail)

        self.reading.ask(call(drawing.diagram_if_quick, subject.source, wishes), take, self.fail)

    def _show(self, diagram: Diagram, anchor: int | None) -> None:
        canvas, subject = self.canvas, self.subject
        assert subject
        old, is_reloaded = canvas.scene, self._document is not subject.owner.document
        if old and [x.label for x in old.parts] != [x.label for x in diagram.parts.all]:
            self._forget()
            self._lay_out(self._wishes)
            return
        self._document = subject.owner.document
        if not diagram.boxes:
            self.say("Nothing to draw", "This file has neither wiring nor parameters.", "layers")
            self.drawn.emit()
            return
        is_new = canvas.scene is None
        before = None if anchor is None or is_new else canvas.on_screen(anchor)
        canvas.scene = scene = Scene(diagram)
        self.show_content()
        self.up.setVisible(self._wishes.root != TOP)
        self.run.setVisible(not scene.is_map)
        for button in (self.fold, self.unfold):
            button.setVisible(any(part.members for part in scene.parts[1:]))
        if before and anchor in scene.boxes and anchor is not None and not scene.is_map:
            after = canvas.on_screen(anchor)
            shift = before.topLeft() - after.topLeft()
            shift.setX(before.center().x() - after.center().x())
            canvas.move_to(canvas.origin + shift)
        elif old and is_reloaded:
            # The values of the last checkpoint stay until those of this one are all read.
            scene.show_values(old.summaries, old.shading)
            self._has_old_values = True
            canvas.move_to(canvas.origin)
        else:
            self._has_old_values = False
            canvas.start()
        self._mark(canvas.current)
        self._mark_matches()
        self.colouring.follow(subject)
        if is_new or (is_reloaded and subject.place != self._place):
            self._follow_tree(subject)
        elif anchor is None and not is_reloaded and canvas.current in scene.picked:
            canvas.reveal(canvas.current)
        self.done(self._note())

    def _follow_tree(self, subject: Subject) -> None:
        assert self.canvas.scene
        self._place = subject.place
        parts, current = self.canvas.scene.parts, self.canvas.current
        name = subject.layer or (subject.entry.name if subject.entry else "")
        if subject.path == paths.ROOT or not name:
            self._mark(None)
            return
        same = [n for n, part in enumerate(parts) if part.name.lstrip("/") == name.lstrip("/")]
        starts = f"{name}/", f"{name}."
        inside = (n for n, part in enumerate(parts) if part.name.lstrip("/").startswith(starts))
        self._bring_up(current if current in same else next(iter(same or inside), None))

    def _bring_up(self, number: int | None) -> None:
        """Mark a part and show it, unfolding what hides it."""
        self._mark(number)
        if number is None or not (scene := self.canvas.scene):
            return
        if number in scene.boxes:
            self.canvas.reveal(number)
        elif scene.is_map:
            self._lay_out(replace(self._wishes, root=scene.parts[number].parent, folded={}))
        else:
            self._refold(dict.fromkeys([*scene.diagram.parts.lineage(number)][1:], False))

    def _mark(self, number: int | None) -> None:
        """With the other uses of a shared layer."""
        self.canvas.current = number
        if scene := self.canvas.scene:
            uses = [] if number is None else [number]
            if number is not None and (part := scene.parts[number]).sharing:
                uses = [n for n, other in enumerate(scene.parts) if other.identity == part.identity]
            scene.picked = {n for n in map(scene.standing_for, uses) if n is not None}
            said = "" if number is None else self.canvas.description(number)
            self.canvas.setAccessibleDescription(said)
            self._show_activation()
            self.canvas.refresh()

    def _search(self) -> None:
        self._mark_matches()
        if self._matches:
            self._bring_up(self._matches[0])
            self._mark_matches()

    def _next_match(self) -> None:
        if self._matches:
            current = self.canvas.current
            place = self._matches.index(current) + 1 if current in self._matches else 0
            self._bring_up(number := self._matches[place % len(self._matches)])
            self.pick(number)
            self._mark_matches()

    def _mark_matches(self) -> None:
        if not (scene := self.canvas.scene):
            return
        wanted, current = self.search.text().strip().casefold(), self.canvas.current
        self._matches = [
            number
            for number, part in enumerate(scene.parts)
            if wanted and part.name and wanted in f"{part.name} {part.kind}".casefold()
        ]
        scene.found = {n for n in map(scene.standing_for, self._matches) if n is not None}
        at = f"{self._matches.index(current) + 1:,} of " if current in self._matches else ""
        self.readout.setText((at + counted(len(self._matches), "match", "matches")) * bool(wanted))
        self.canvas.refresh()

    def _show_values(self) -> None:
        if self.subject and (scene := self.canvas.scene):
            self._has_old_values &= self.colouring.remark == READING
            if not self._has_old_values:
                shading = self.colouring.shading(scene.diagram.parts, scene.cards)
                scene.show_values(self.colouring.summaries, shading)
            self.note.setText(self._note())
            self.canvas.refresh()

    def _note(self) -> str:
        assert self.canvas.scene
        parts = self.canvas.scene.parts
        root = parts[self._wishes.root]
        size = counted(root.parameters, "parameter")
        if self.canvas.scene.is_map:
            where = f" in {root.name or root.label}" * (self._wishes.root != TOP)
            facts = f"This file has no wiring. Area shows where the {size}{where} lie."
        else:
            layers = {part.name for part in parts if part.is_layer and not part.members}
            facts = f"{counted(len(layers), 'layer')}, {size}."
        return f"{facts} {self.colouring.remark}".strip()
