"""The manual's window: contents or search results beside a page."""

from collections.abc import Iterator
from typing import Any

from PySide6.QtCore import QEvent, Qt, QUrl
from PySide6.QtGui import (
    QColor,
    QDesktopServices,
    QImage,
    QKeySequence,
    QShortcut,
    QTextBlock,
    QTextCharFormat,
    QTextCursor,
    QTextFormat,
    QTextTable,
)
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QTextBrowser, QTextEdit, QWidget

from h5studio.files.resources import manual_folder
from h5studio.gui import theme
from h5studio.gui.manual import pages
from h5studio.gui.widgets.boxes import hbox, vbox
from h5studio.gui.widgets.buttons import IconButton, filter_field, named
from h5studio.gui.widgets.dialogs import Dialog

_ADDRESS = Qt.ItemDataRole.UserRole
_PICTURE_WIDTH = 680
_MOST_MARKS = 200


class _Page(QTextBrowser):
    def loadResource(self, kind: int, name: QUrl | str) -> Any:
        ratio = self.devicePixelRatioF()
        image = QImage(str(manual_folder() / QUrl(name).path()))
        if image.width() > _PICTURE_WIDTH * ratio:
            smooth = Qt.TransformationMode.SmoothTransformation
            image = image.scaledToWidth(round(_PICTURE_WIDTH * ratio), smooth)
        image.setDevicePixelRatio(ratio)
        return image

    def show_markdown(self, text: str) -> None:
        # Qt spoils the first cell of a table that follows code, unless a paragraph is between.
        self.setMarkdown(text.replace("```\n\n|", "```\n\n\u200b\n\n|"))
        colors, document = theme.colors(), self.document()
        document.setDocumentMargin(16)
        (whole := QTextCursor(document)).beginEditBlock()
        for block in self.blocks():
            look = block.blockFormat()
            if look.headingLevel():
                look.setTopMargin(18)
                look.setBottomMargin(6)
            elif look.hasProperty(QTextFormat.Property.BlockCodeFence):
                look.setBackground(QColor(colors.window))
                look.setNonBreakableLines(False)
            QTextCursor(block).setBlockFormat(look)
        for table in document.rootFrame().childFrames():
            if isinstance(table, QTextTable):
                rules = table.format()
                rules.setBorderCollapse(True)
                rules.setBorderBrush(QColor(colors.border))
                rules.setCellPadding(5)
                rules.setTopMargin(8)
                rules.setBottomMargin(8)
                table.setFormat(rules)
        whole.endEditBlock()

    def blocks(self) -> Iterator[QTextBlock]:
        block = self.document().begin()
        while block.isValid():
            yield block
            block = block.next()

    def scroll_to(self, anchor: str) -> None:
        headings = (x for x in self.blocks() if x.blockFormat().headingLevel())
        block = next((x for x in headings if pages.anchor(x.text()) == anchor), None)
        self.setTextCursor(QTextCursor(block or self.document().begin()))
        layout = self.document().documentLayout()
        layout.blockBoundingRect(self.document().lastBlock())  # lays out all, for the bar's range
        top = layout.blockBoundingRect(block).top() if block else 0
        self.verticalScrollBar().setValue(int(top) - 8)

    def mark(self, words: list[str]) -> None:
        look = QTextCharFormat()
        marks: list[QTextEdit.ExtraSelection] = []
        look.setBackground(QColor(theme.colors().selection))
        for word in words:
            found = self.document().find(word)
            while not found.isNull() and len(marks) < _MOST_MARKS:
                marks.append(mark := QTextEdit.ExtraSelection())
                mark.cursor, mark.format = found, look
                found = self.document().find(word, found)
        self.setExtraSelections(marks)


class Manual(Dialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, "H5 Studio Manual", (1060, 700))
        self._pages = pages.read_pages()
        self._titles = {x: pages.sections(x, text)[0].heading for x, text in self._pages.items()}
        self._visited: list[str] = []
        self.query = filter_field("Search the manual", self._list)
        self.back = IconButton("back", "Back (Alt+Left)", self._go_back)
        self.back.setShortcut(QKeySequence("Alt+Left"))
        self.contents = named(QListWidget(), "Contents")
        self.contents.setWordWrap(True)
        self.contents.setSpacing(2)
        self.contents.setFixedWidth(290)
        self.contents.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.page = named(_Page(openLinks=False), "Page")
        hbox(vbox(hbox(self.back, (self.query, 1)), self.contents), (self.page, 1), on=self)
        self.contents.currentItemChanged.connect(self._chosen)
        self.query.returnPressed.connect(self.contents.setFocus)
        self.page.anchorClicked.connect(self._follow)
        QShortcut(QKeySequence("Ctrl+F"), self).activated.connect(self.query.setFocus)
        self._list()
        self.query.setFocus()

    @property
    def address(self) -> str:
        return self._visited[-1] if self._visited else pages.START

    def go_to(self, address: str) -> None:
        name, _, anchor = address.partition("#")
        name = name or self.address.partition("#")[0]
        self._visited.append(f"{name}#{anchor}".rstrip("#"))
        self.back.setEnabled(len(self._visited) > 1)
        self.page.show_markdown(self._pages.get(name, f"The manual's page {name} is missing."))
        self.page.mark(self._words())
        self.page.scroll_to(anchor)
        if not self._words() and name in self._pages:
            self.contents.blockSignals(True)
            self.contents.setCurrentRow([*self._pages].index(name))
            self.contents.blockSignals(False)

    def _words(self) -> list[str]:
        return self.query.text().casefold().split()

    def _list(self) -> None:
        entries = self._titles
        if words := self._words():
            entries = {
                x.address: " › ".join(dict.fromkeys([self._titles[x.page], x.heading]))
                for x in pages.search(self._pages, words)
            }
        self.contents.clear()
        for address, title in entries.items():
            QListWidgetItem(title, self.contents).setData(_ADDRESS, address)
        if not entries:
            nothing = QListWidgetItem("No page has all of these words.", self.contents)
            nothing.setFlags(Qt.ItemFlag.NoItemFlags)
        if words and entries:
            self.contents.setCurrentRow(0)
        else:
            self.page.mark([])

    def _chosen(self, item: QListWidgetItem | None) -> None:
        if item and (address := item.data(_ADDRESS)) and address != self.address:
            self.go_to(address)
        else:
            self.page.mark(self._words())

    def _follow(self, link: QUrl) -> None:
        if link.scheme():
            QDesktopServices.openUrl(link)
        else:
            self.go_to(link.toString())

    def _go_back(self) -> None:
        self._visited.pop()
        self.go_to(self._visited.pop())

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and self.isVisible() and self._visited:
            self.go_to(self._visited.pop())
        super().changeEvent(event)
