"""One picture: RGB or RGBA values, or a PNG or JPEG file held as bytes."""

import numpy as np

from h5studio.analysis.previews.pictures import is_one_file, read_file
from h5studio.analysis.previews.tiles import Tile, Window, finest_region
from h5studio.core.records import Shape
from h5studio.core.regions import as_slices
from h5studio.core.slicing import Slicing
from h5studio.gui.subject import Subject
from h5studio.gui.views.decoding import Decoded
from h5studio.gui.views.layouts import picture_axes
from h5studio.gui.views.tiled import TiledView
from h5studio.gui.workspace import Workspace

_QUICKLY_DECODED = 500_000


class ImageView(TiledView):
    roles = ()

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.heatmap.setAccessibleName("Image")
        self.heatmap.set_square(True)
        self._decoded: Decoded | None = None
        self.add_tools([], [self.transpose])

    def default_axes(self, subject: Subject, shape: Shape) -> tuple[int, ...]:
        if subject.description.encoded:
            return (0,) if is_one_file(subject.node) else ()
        return picture_axes(shape) or ()

    def prepare(self, subject: Subject) -> None:
        super().prepare(subject)
        self.transpose.setVisible(not subject.description.encoded)

    def request(self, subject: Subject) -> None:
        if not subject.description.encoded:
            self._decoded = None
            super().request(subject)
            return

        def decode(file: bytes) -> None:
            is_new = self.is_new
            if is_new and len(file) > _QUICKLY_DECODED:
                self.say("Decoding…", icon="image")
            self.decoder.start([file], None, lambda done: self._show(subject, done[0], is_new))

        self.stop_refining()
        item = self.slicing.indices[0] if self.slicing.held else None
        self.fetch(subject.call(read_file, item), decode)

    def release(self) -> None:
        self._decoded = None
        super().release()

    def request_detail(self, subject: Subject, window: Window) -> None:
        if self._decoded:
            self.show_detail(_tile_of(self._decoded, window))
        else:
            super().request_detail(subject, window)

    def open_cell(self, row: int, column: int) -> None:
        if not self._decoded:  # a pixel of a file is no element of the dataset
            super().open_cell(row, column)

    def _show(self, subject: Subject, decoded: Decoded, is_new: bool) -> None:
        image = decoded.image
        if image.isNull():
            self.say("This picture cannot be shown", decoded.summary, "warning")
        else:
            self._decoded = decoded
            self.show_content()
            slicing = Slicing.of((image.height(), image.width(), 4), (0, 1, 2))
            window = Window(slicing, range(image.height()), range(image.width()))
            self.show_first(subject, window, _tile_of(decoded, window))
            if is_new:
                self.heatmap.reset_zoom()
        self.drawn.emit()


def _tile_of(decoded: Decoded, window: Window) -> Tile:
    region = finest_region(window)
    whole = np.frombuffer(decoded.image.constBits(), np.uint32).reshape(window.slicing.shape[:2])
    pixels = whole[as_slices(region[:2])].copy()[..., None].view(np.uint8)
    return Tile(pixels, region[0], region[1], (None, None), 0, pixels, note=decoded.summary)
