"""Saving and copying what a plot shows."""

import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from PySide6.QtCore import QBuffer, QRect, Qt, QTimer
from PySide6.QtGui import QGuiApplication, QImage, QPainter
from PySide6.QtWidgets import QFileDialog, QMenu, QProgressDialog, QWidget

from h5studio.core.errors import Error, RefusedError
from h5studio.files.output import Staging
from h5studio.gui.widgets import dialogs
from h5studio.gui.widgets.buttons import IconButton

_SHARPNESS = 2  # pixels in a PNG for each on the screen
_STRIP = 256  # rows of pixels that are cleared in one step
_TURN_SECONDS = 0.012
_KINDS = {"PNG picture (*.png)": ".png", "SVG drawing (*.svg)": ".svg"}


class Exportable(QWidget):
    """A widget whose picture can be saved as PNG or SVG, or copied."""

    def picture_area(self) -> QRect:
        return self.rect()

    def draw_picture(self, painter: QPainter) -> None:
        raise NotImplementedError

    def draw_in_steps(self, painter: QPainter) -> Iterator[None]:
        """For a picture that takes long. It yields wherever the event loop may have a turn."""
        self.draw_picture(painter)
        yield

    def picture_scale(self) -> float:
        return _SHARPNESS

    def save_picture(self, file: Path) -> None:
        """The name's ending chooses the format. A file there is replaced whole or not at all."""
        for _ in self._saving(file):
            pass

    def copy_picture(self) -> None:
        def copying() -> Iterator[None]:
            QGuiApplication.clipboard().setImage((yield from self._as_image()))

        self._in_turns(copying())

    def _as_image(self) -> Generator[None, None, QImage]:
        scale = self.picture_scale()
        image = QImage(self.picture_area().size() * scale, QImage.Format.Format_RGB32)
        with QPainter(image) as painter:
            for top in range(0, image.height(), _STRIP):
                painter.fillRect(0, top, image.width(), _STRIP, self.palette().base())
                yield
            painter.scale(scale, scale)
            yield from self.draw_in_steps(painter)
        return image

    def _saving(self, file: Path) -> Iterator[None]:
        suffix = file.suffix.lower()
        if suffix not in _KINDS.values():
            raise RefusedError(
                "a picture can be saved as PNG or SVG", file=file, advice="End the name in one"
            )
        picture = yield from self._as_svg() if suffix == ".svg" else self._as_image()
        if isinstance(picture, QImage):
            encoding = (pool := ThreadPoolExecutor(1)).submit(_png, picture)
            pool.shutdown(wait=False)
            while not wait([encoding], _TURN_SECONDS / 4).done:
                yield
            picture = encoding.result()
        with Staging(force=True) as staging:
            staging.add(file).write_bytes(picture)

    def _as_svg(self) -> Generator[None, None, bytes]:
        from PySide6.QtSvg import QSvgGenerator

        area, buffer = self.picture_area(), QBuffer()
        drawing = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)
        drawing.setOutputDevice(buffer)
        drawing.setSize(area.size())
        drawing.setViewBox(area)
        drawing.setResolution(self.logicalDpiX())
        drawing.setTitle("H5 Studio")
        drawing.setDescription("")
        with QPainter(drawing) as painter:
            painter.fillRect(area, self.palette().base())
            yield from self.draw_in_steps(painter)
        return bytes(buffer.data().data())

    def _in_turns(self, steps: Iterator[None]) -> None:
        """Work that outlasts a moment gets a dialog, so that what it paints stays as it is."""
        try:
            if _works_on(steps, 2 * _TURN_SECONDS):
                _Waiting(self, steps)
        except Error as error:
            _explain(self, error)

    def ask_to_save(self) -> None:
        dialog = QFileDialog(self, "Save picture", "", ";;".join(_KINDS))
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix("png")
        dialog.selectFile("plot")
        dialog.filterSelected.connect(lambda kind: dialog.setDefaultSuffix(_KINDS[kind][1:]))
        dialog.fileSelected.connect(self._save_or_explain)
        dialog.open()

    def _save_or_explain(self, name: str) -> None:
        self._in_turns(self._saving(Path(name)))

    def save_button(self) -> IconButton:
        return IconButton("export", "Save Picture as PNG or SVG", self.ask_to_save)

    def picture_menu(self) -> QMenu:
        menu = dialogs.passing_menu(self)
        menu.addAction("Copy Picture", self.copy_picture)
        menu.addAction("Save Picture as PNG or SVG…", self.ask_to_save)
        return menu


class _Waiting(QProgressDialog):
    def __init__(self, owner: QWidget, steps: Iterator[None]) -> None:
        super().__init__("Making the picture…", "Cancel", 0, 0, owner)
        self._steps = steps
        self._turns = QTimer(self, interval=1)
        self._turns.timeout.connect(self._turn)
        self.canceled.connect(self._end)
        self.rejected.connect(self._end)
        self.setWindowTitle("H5 Studio")
        self.open()
        self._turns.start()

    def _turn(self) -> None:
        try:
            if not _works_on(self._steps, _TURN_SECONDS):
                self._end()
        except Error as error:
            self._end()
            _explain(self.parentWidget() or self, error)

    def _end(self) -> None:
        self._turns.stop()
        self._steps = iter(())
        self.hide()
        self.deleteLater()


def _works_on(steps: Iterator[None], seconds: float) -> bool:
    """Whether there is more to do."""
    end = time.monotonic() + seconds
    return any(time.monotonic() > end for _ in steps)


def _explain(parent: QWidget, error: Error) -> None:
    dialogs.ask(parent, "The picture was not saved.", str(error), [], cancel="Close")


def _png(image: QImage) -> bytes:
    # This quality is several times quicker than the default, and little larger.
    image.save(buffer := QBuffer(), "PNG", 80)  # type: ignore[call-overload]
    return bytes(buffer.data().data())
