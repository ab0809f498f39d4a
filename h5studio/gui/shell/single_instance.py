"""A second launch hands its files to the running window, through a channel private to the user."""

import json
import os
import time
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QLockFile, QObject, Signal

from h5studio.core.errors import Error
from h5studio.files import session
from h5studio.files.urls import locate, typed_text
from h5studio.gui.settings import settings_file

if TYPE_CHECKING:
    from PySide6.QtNetwork import QLocalSocket

_PATIENCE_SECONDS = 8.0
_LONGEST_MESSAGE = 16 << 20
_RECEIVED = b"ok\n"


class Instance(QObject):
    """One for each user, display and set of settings."""

    files_received = Signal(object)

    def __init__(self, folder: Path) -> None:
        super().__init__()
        setting = [os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY")]
        name = f"h5studio-{zlib.crc32(ascii([*setting, settings_file()]).encode()):08x}"
        self.address = session.socket_address(folder, name)
        self._lock = QLockFile(str(folder / f"{name}.lock"))
        self._lock.setStaleLockTime(0)

    def hand_over(self, files: list[Path]) -> bool:
        """True if a running window took the files. If there is none, this becomes the one."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._lock.tryLock(0) and time.monotonic() < deadline:
            if self._lock.error() != QLockFile.LockError.LockFailedError:
                break
            from PySide6.QtNetwork import QLocalSocket

            socket = QLocalSocket()
            socket.connectToServer(self.address)
            if socket.waitForConnected(500):
                socket.write(json.dumps([typed_text(file) for file in files]).encode() + b"\n")
                socket.waitForReadyRead(int(_PATIENCE_SECONDS * 1000))
                return socket.readAll().data() == _RECEIVED
            # The other window is still starting.
            time.sleep(0.05)
        return False

    def listen(self) -> None:
        if not self._lock.isLocked():
            return
        from PySide6.QtNetwork import QLocalServer

        self._server = QLocalServer(self)
        self._server.setSocketOptions(QLocalServer.SocketOption.UserAccessOption)
        self._server.newConnection.connect(self._accept)
        QLocalServer.removeServer(self.address)
        if not self._server.listen(self.address):
            self._lock.unlock()

    def close(self) -> None:
        if hasattr(self, "_server"):
            self._server.close()
        self._lock.unlock()

    def _accept(self) -> None:
        while socket := self._server.nextPendingConnection():
            socket.readyRead.connect(lambda socket=socket: self._read(socket))
            socket.disconnected.connect(socket.deleteLater)

    def _read(self, socket: "QLocalSocket") -> None:
        if socket.bytesAvailable() > _LONGEST_MESSAGE:
            socket.abort()
        elif socket.canReadLine():
            try:
                files = [locate(name) for name in json.loads(bytes(socket.readLine().data()))]
            except (ValueError, TypeError, RecursionError, Error):
                socket.abort()
                return
            socket.write(_RECEIVED)
            socket.flush()
            self.files_received.emit(files)
