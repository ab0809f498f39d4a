"""Light and dark. Widgets that paint for themselves call `colors()` again on a palette change."""

import os
from functools import cache
from string import Template
from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QGuiApplication, QPalette
from PySide6.QtWidgets import QApplication

from h5studio.files.resources import resource


class Colors(NamedTuple):
    window: str
    base: str
    stripe: str
    button: str
    hover: str
    border: str
    edge: str  # of a field that takes text
    text: str
    muted: str
    faint: str
    accent: str
    on_accent: str
    selection: str
    good: str
    warning: str
    error: str
    note_tint: str
    good_tint: str
    warning_tint: str
    error_tint: str
    series: tuple[str, ...]  # for telling curves and histograms apart


LIGHT = Colors(
    window="#f4f5f7",
    base="#ffffff",
    stripe="#f8f9fb",
    button="#ffffff",
    hover="#e6e9ee",
    border="#d5d9e0",
    edge="#b4bac4",
    text="#1d232b",
    muted="#5f6b7a",
    faint="#a3abb7",
    accent="#2563c9",
    on_accent="#ffffff",
    selection="#d7e5fb",
    good="#1b7f4b",
    warning="#a15c00",
    error="#c0322b",
    note_tint="#e8f0fd",
    good_tint="#e4f5ea",
    warning_tint="#fdf2d9",
    error_tint="#fde9e7",
    series=("#2563c9", "#e07b12", "#1b9e6a", "#b04ac2", "#d1434b", "#1597ad"),
)
DARK = Colors(
    window="#22262d",
    base="#191c21",
    stripe="#1e2127",
    button="#2d323b",
    hover="#363c47",
    border="#3a414c",
    edge="#667182",
    text="#e3e7ed",
    muted="#9aa5b4",
    faint="#626c7a",
    accent="#6ba4ff",
    on_accent="#0f1724",
    selection="#2a4368",
    good="#5fcf8f",
    warning="#f0b64d",
    error="#ff8178",
    note_tint="#21314a",
    good_tint="#1d3829",
    warning_tint="#3f3318",
    error_tint="#452424",
    series=("#6ba4ff", "#f5a04a", "#4fd1a0", "#d48be3", "#ff7f86", "#4cc7dc"),
)

_STYLE = Template("""
QToolBar { border: none; border-bottom: 1px solid $border; padding: 3px 6px; spacing: 2px; }
QToolBar::separator { background: $border; width: 1px; margin: 6px; }
QToolBar QToolButton { border: none; border-radius: 5px; padding: 4px 6px; }
QToolBar QToolButton:hover, QToolBar QToolButton:focus { background: $hover; }
QToolBar QToolButton:pressed, QToolBar QToolButton:checked { background: $selection; }
QMenu { background: $base; border: 1px solid $edge; padding: 3px; }
QMenu::item:selected { background: $selection; }
QMenu::separator { height: 1px; margin: 3px 0; background: $border; }
#backButton:enabled, #forwardButton:enabled, #toParentButton:enabled { background: $edge;
    border-radius: 3px; padding: 3px; }
QStatusBar { border-top: 1px solid $border; color: $muted; }
QStatusBar::item { border: none; }
QDialogButtonBox { dialogbuttonbox-buttons-have-icons: 0; button-layout: 3; }
QLineEdit { background: $base; border: 1px solid $edge; border-radius: 3px; padding: 2px 1px; }
/* Qt would search the desktop's themes for this, file by file. */
QLineEdit { lineedit-clear-button-icon: url("$clear"); }
QLineEdit:focus { border-color: $accent; }
QLineEdit:disabled { background: $window; border-color: $border; }
QAbstractSpinBox { background: $base; border: 1px solid $edge; border-radius: 3px;
    padding: 2px 1px; }
QAbstractSpinBox:focus { border-color: $accent; }
QAbstractSpinBox:disabled { background: $window; border-color: $border; }
QAbstractSpinBox::up-button, QAbstractSpinBox::down-button { width: 16px; border: none; }
QAbstractSpinBox::up-button:hover, QAbstractSpinBox::down-button:hover { background: $hover; }
QAbstractSpinBox::up-arrow { image: url("$step_up"); }
QAbstractSpinBox::down-arrow { image: url("$step_down"); }
QAbstractSpinBox QLineEdit, QComboBox QLineEdit { border: none; padding: 0; }
QCheckBox, QRadioButton { padding: 3px 5px 3px 4px; outline: none; }
QCheckBox::indicator, QRadioButton::indicator, QTreeWidget::indicator { width: 12px; height: 12px;
    background: $base; border: 1px solid $muted; border-radius: 3px; }
QRadioButton::indicator { border-radius: 7px; }
QCheckBox::indicator:checked, QTreeWidget::indicator:checked { background: $accent;
    border-color: $accent; image: url("$tick"); }
QRadioButton::indicator:checked { width: 6px; height: 6px; border: 4px solid $accent; }
QCheckBox::indicator:disabled, QRadioButton::indicator:disabled { border-color: $faint; }
QCheckBox::indicator:checked:disabled { background: $faint; }
QSlider::groove:horizontal { height: 4px; border-radius: 2px; background: $edge; }
QSlider::handle:horizontal { width: 14px; margin: -5px 0; border-radius: 7px; background: $accent; }
QSlider::handle:horizontal:disabled { background: $faint; }
QSplitter::handle { background: $border; }
QHeaderView::section { background: $window; color: $muted; border: none; padding: 3px 6px;
    border-bottom: 1px solid $border; border-right: 1px solid $border; }
QTabWidget::pane { border: none; border-top: 1px solid $border; }
QTabBar { qproperty-drawBase: 0; }
QTabBar::tab { background: transparent; color: $muted; padding: 6px 10px; border: none;
    border-bottom: 2px solid transparent; }
QTabBar::tab:hover { color: $text; }
QTabBar::tab:selected { color: $text; border-bottom-color: $accent; }
QTabBar::tab:selected:focus { background: $hover; }
QProgressBar { border: none; border-radius: 3px; background: $hover; max-height: 6px; }
QProgressBar::chunk { border-radius: 3px; background: $accent; }
QPushButton[role="primary"] { background: $accent; color: $on_accent; border: 1px solid $accent;
    border-radius: 4px; padding: 4px 18px; font-weight: 600; }
QPushButton[role="primary"]:focus { border-color: $text; }
QPushButton[role="primary"]:disabled { background: $hover; border-color: $hover; color: $faint; }
QLabel[role="muted"] { color: $muted; }
QLabel[role="good"] { color: $good; }
QLabel[role="warning"] { color: $warning; }
QLabel[role="error"] { color: $error; }
QLabel[role="heading"], QLabel[role="title"] { font-weight: 600; }
QFrame[banner] { border-radius: 5px; }
QFrame[banner="note"] { background: $note_tint; }
QFrame[banner="good"] { background: $good_tint; }
QFrame[banner="warning"] { background: $warning_tint; }
QFrame[banner="error"] { background: $error_tint; }
QFrame#paths, FileList QTreeWidget { border: 1px solid $edge; }
QFrame#paths QTreeView::item { padding: 2px 0; }
QToolTip { background: $button; color: $text; border: 1px solid $border; padding: 3px; }
""")


@cache
def colors() -> Colors:
    return DARK if QGuiApplication.palette().window().color().lightness() < 128 else LIGHT


def fixed_font() -> QFont:
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setStyleHint(QFont.StyleHint.Monospace)
    font.setPointSizeF(QGuiApplication.font().pointSizeF())
    return font


def apply(mode: str = "system") -> None:
    """Qt's own colour scheme does nothing on bare X11, so both palettes are ours."""
    mode = os.environ.get("H5STUDIO_THEME", mode)
    is_system_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
    chosen = DARK if mode == "dark" or (mode != "light" and is_system_dark) else LIGHT
    app = QApplication.instance()
    assert isinstance(app, QApplication)
    if app.styleSheet() and chosen is colors():
        return
    colors.cache_clear()
    app.setPalette(_palette(chosen))
    shade = "dark" if chosen is DARK else "light"
    marks = {
        name.replace("-", "_"): resource("icons", f"{name}-{shade}.svg").as_posix()
        for name in ("tick", "clear", "step-up", "step-down")
    }
    app.setStyleSheet(_STYLE.substitute(chosen._asdict(), **marks))


def _palette(chosen: Colors) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(chosen.button), QColor(chosen.window))
    text_roles = (role.WindowText, role.Text, role.ButtonText, role.HighlightedText)
    for name, color in {
        **dict.fromkeys([*text_roles, role.ToolTipText], chosen.text),
        role.Base: chosen.base,
        role.AlternateBase: chosen.stripe,
        role.ToolTipBase: chosen.button,
        role.PlaceholderText: chosen.muted,
        role.Highlight: chosen.selection,
        role.Accent: chosen.accent,
        role.Link: chosen.accent,
        role.Mid: chosen.border,
    }.items():
        palette.setColor(name, QColor(color))
    for name in text_roles:
        palette.setColor(QPalette.ColorGroup.Disabled, name, QColor(chosen.faint))
    return palette
