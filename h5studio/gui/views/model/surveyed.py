"""The base of the views that share one survey of a model."""

from h5studio.analysis.overview import Overview, survey
from h5studio.core import paths
from h5studio.gui.subject import Subject
from h5studio.gui.views.model.scans import Scan, ScanView
from h5studio.gui.workspace import Workspace
from h5studio.models import Layer, Model


class SurveyedView(ScanView):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, survey)
        self.group = self._layer = ""
        self._held: set[str] = set()
        self._scan_laid_out: Scan | None = None

    def lay_out(self, overview: Overview) -> None:
        """Show another model, or another group of it. `fill_in` follows."""

    def fill_in(self, overview: Overview) -> None:
        """More statistics have come."""

    def draw(self, scan: Scan, subject: Subject) -> None:
        overview: Overview | None = scan.result or next(iter(scan.early), None)
        if overview is None:
            self.say("Listing the layers…", icon="layers", is_final=False)
            return
        while len(scan.early) > 1:
            overview.summaries.update(scan.early.pop())
        if self._scan_laid_out is not scan or self.group != subject.path:
            self._scan_laid_out, self.group = scan, subject.path
            self._layer = subject.layer
            self._held = {subject.path, *subject.holds}
            self.lay_out(overview)
        self.fill_in(overview)

    def is_shown(self, path: str) -> bool:
        """Whether an object lies in the group, layer or block that is the subject."""
        return paths.ROOT in self._held or not self._held.isdisjoint(paths.lineage(path or "/"))

    def layers_shown(self, model: Model) -> list[Layer]:
        """The layers in the subject, or those with a weight in it."""
        return [
            layer
            for layer in model.layers
            if any(map(self.is_shown, [weight.path for weight in layer.weights] or [layer.path]))
        ] or [layer for layer in model.graph.walk() if layer.name == self._layer]
