"""Saving and copying what a plot shows."""

from pathlib import Path

from PySide6.QtCore import QBuffer, QRect, Qt
from PySide6.QtGui import QGuiApplication, QImage, QImageWriter, QPainter
from PySide6.QtWidgets import QFileDialog, QMenu, QWidget

from h5studio.core.errors import Error, RefusedError
from h5studio.files.output import Staging
from h5studio.gui.widgets import dialogs
from h5studio.gui.widgets.buttons import IconButton

_SHARPNESS = 2  # pixels in a PNG for each on the screen
_KINDS = {"PNG picture (*.png)": ".png", "SVG drawing (*.svg)": ".svg"}


class Exportable(QWidget):
    """A widget whose picture can be saved as PNG or SVG, or copied."""

    def picture_area(self) -> QRect:
        return self.rect()

    def draw_picture(self, painter: QPainter) -> None:
        raise NotImplementedError

    def picture_scale(self) -> float:
        return _SHARPNESS

    def picture(self) -> QImage:
        scale = self.picture_scale()
        image = QImage(self.picture_area().size() * scale, QImage.Format.Format_RGB32)
        image.fill(self.palette().base().color())
        with QPainter(image) as painter:
            painter.scale(scale, scale)
            self.draw_picture(painter)
        return image

    def save_picture(self, file: Path) -> None:
        """The name's ending chooses the format. A file there is replaced whole or not at all."""
        suffix = file.suffix.lower()
        if suffix not in _KINDS.values():
            raise RefusedError(
                "a picture can be saved as PNG or SVG", file=file, advice="End the name in one"
            )
        buffer = QBuffer()
        buffer.open(QBuffer.OpenModeFlag.WriteOnly)
        if suffix == ".svg":
            self._write_svg(buffer)
        else:
            writer = QImageWriter(buffer, b"png")
            writer.setCompression(20)  # several times quicker than the default, and little larger
            writer.write(self.picture())
        with Staging(force=True) as staging:
            staging.add(file).write_bytes(buffer.data().data())

    def _write_svg(self, buffer: QBuffer) -> None:
        from PySide6.QtSvg import QSvgGenerator

        area = self.picture_area()
        drawing = QSvgGenerator(QSvgGenerator.SvgVersion.Svg11)
        drawing.setOutputDevice(buffer)
        drawing.setSize(area.size())
        drawing.setViewBox(area)
        drawing.setResolution(self.logicalDpiX())
        drawing.setTitle("H5 Studio")
        drawing.setDescription("")
        with QPainter(drawing) as painter:
            painter.fillRect(area, self.palette().base())
            self.draw_picture(painter)

    def copy_picture(self) -> None:
        QGuiApplication.clipboard().setImage(self.picture())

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
        try:
            self.save_picture(Path(name))
        except Error as error:
            dialogs.ask(self, "The picture was not saved.", str(error), [], cancel="Close")

    def save_button(self) -> IconButton:
        return IconButton("export", "Save Picture as PNG or SVG", self.ask_to_save)

    def picture_menu(self) -> QMenu:
        menu = dialogs.passing_menu(self)
        menu.addAction("Copy Picture", self.copy_picture)
        menu.addAction("Save Picture as PNG or SVG…", self.ask_to_save)
        return menu
