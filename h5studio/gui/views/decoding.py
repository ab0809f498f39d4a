"""Decoding PNG and JPEG away from the window's thread."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from PySide6.QtCore import QBuffer, QObject, QSize, Qt, QTimer
from PySide6.QtGui import QImage, QImageReader

from h5studio.analysis.previews.pictures import encoding_in

MOST_PIXELS = 50_000_000


@dataclass(frozen=True)
class Decoded:
    image: QImage  # RGBA, or null if there is a problem
    summary: str  # what it is, or what is wrong with it


def decode(file: bytes, side: int | None = None) -> Decoded:
    """With `side`, a larger picture is reduced to that many pixels each way."""
    kind = encoding_in(file)
    if not kind:
        return Decoded(QImage(), "these bytes are neither PNG nor JPEG. See them in the table")
    buffer = QBuffer()
    buffer.setData(file)
    reader = QImageReader(buffer, kind.lower().encode())
    reader.setAutoDetectImageFormat(False)
    size = reader.size()
    summary = f"{kind}, {size.width():,} × {size.height():,} pixels"
    if size.isValid() and size.width() * size.height() > MOST_PIXELS:
        advice = "Export it and open it in an image viewer"
        return Decoded(QImage(), f"{summary}, is over the limit of {MOST_PIXELS:,}. {advice}.")
    if side and max(size.width(), size.height()) > side:
        reduced = size.scaled(side, side, Qt.AspectRatioMode.KeepAspectRatio)
        reader.setScaledSize(reduced.expandedTo(QSize(1, 1)))
    image = reader.read() if size.isValid() else QImage()
    if image.isNull():
        return Decoded(image, f"this {kind} is damaged or incomplete. Get the file again.")
    if image.depth() in (16, 64):
        summary += ", shown with 8 of its 16 bits"
    image.convertTo(QImage.Format.Format_RGBA8888)
    return Decoded(image, f"{summary}.")


class Decoder(QObject):
    """Carries one request at a time, in one thread. A new request drops the last."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._thread = ThreadPoolExecutor(1, "h5studio-decode")
        self._work: list[Future[Decoded]] = []
        # Polling, so that the thread holds no Qt object that might be deleted under it.
        self._poll = QTimer(self, interval=4)
        self._poll.timeout.connect(self._look)

    @property
    def is_busy(self) -> bool:
        return self._poll.isActive()

    def start(
        self, files: Sequence[bytes], side: int | None, show: Callable[[list[Decoded]], object]
    ) -> None:
        self.cancel()
        self._work, self._show = [self._thread.submit(decode, file, side) for file in files], show
        self._poll.start()

    def cancel(self) -> None:
        while self._work:
            self._work.pop().cancel()
        self._poll.stop()

    def _look(self) -> None:
        if all(each.done() for each in self._work):
            work = self._work.copy()
            self.cancel()
            self._show([each.result() for each in work])
