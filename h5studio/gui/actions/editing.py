"""The Edit menu, and saving. In a file that is read-only, each says why."""

from collections.abc import Callable
from pathlib import Path

from h5studio.core.records import Family, Trait
from h5studio.gui.actions.action import ANY_ROW, DATASET, FILE, GROUP, OBJECT, Action
from h5studio.gui.editing.editor import Editor
from h5studio.gui.editing.new_data import NewData
from h5studio.gui.editing.objects import ObjectCommands
from h5studio.gui.editing.saving import Saving
from h5studio.gui.editing.value_commands import ValueCommands


def actions(editor: Editor) -> list[Action]:
    saving, data = Saving(editor), NewData(editor)
    return [
        Action("new", "&New File…", "File/0", data.new_file, "Make an empty HDF5 file", "Ctrl+N"),
        *_saving_and_history(editor, saving),
        *_objects(ObjectCommands(editor, saving), editor),
        Action(
            "import-images",
            "Impor&t Folder of Images…",
            "Edit/3",
            data.choose_pictures,
            tip="Make datasets of pictures, with classes from their subfolders",
            icon="image",
            context=FILE + GROUP,
        ),
        *_values(ValueCommands(editor), editor),
    ]


def _saving_and_history(editor: Editor, saving: Saving) -> list[Action]:
    def on_file(run: Callable[[Path], object]) -> Callable[[], object]:
        return lambda: editor.file and run(editor.file)

    def is_edited() -> bool:
        return saving.is_edited(editor.file)

    def is_rewritten(file: Path) -> bool:
        return Trait.REWRITTEN in editor.workspace.files[file].info.traits

    return [
        Action(
            "save",
            "&Save",
            "File/3",
            on_file(lambda file: saving.save([file])),
            tip="Write the unsaved edits, all or nothing",
            shortcut="Ctrl+S",
            icon="save",
            enabled=lambda: is_edited() or editor.is_checking,
        ),
        Action(
            "save-as",
            "Save &As…",
            "File/3",
            on_file(saving.save_as),
            tip="Write the file with its edits to a new name",
            shortcut="Ctrl+Shift+S",
            enabled=lambda: editor.file,
        ),
        Action(
            "revert",
            "Re&vert to Saved…",
            "File/3",
            on_file(saving.revert),
            tip="Drop the unsaved edits",
            enabled=is_edited,
        ),
        Action(
            "compact",
            "Com&pact to Free Space",
            "File/3",
            on_file(saving.compact),
            tip="Rewrite the file without the room that deleted objects took",
            enabled=lambda: editor.file and not is_rewritten(editor.file),
        ),
        Action(
            "undo",
            "&Undo",
            "Edit/1",
            editor.undo,
            shortcut="Ctrl+Z",
            icon="undo",
            enabled=lambda: editor.history(editor.file).undo_label,
        ),
        Action(
            "redo",
            "&Redo",
            "Edit/1",
            editor.redo,
            shortcut="Ctrl+Shift+Z | Ctrl+Y",
            icon="redo",
            enabled=lambda: editor.history(editor.file).redo_label,
        ),
    ]


def _objects(objects: ObjectCommands, editor: Editor) -> list[Action]:
    def in_tree(
        name: str, title: str, run: Callable[[], object], keys: str, enabled: Callable[[], object]
    ) -> Action:
        return Action(
            name,
            title,
            "Edit/2",
            run,
            shortcut=keys,
            icon={"rename": "edit", "duplicate": ""}.get(name, name),
            enabled=enabled,
            context=ANY_ROW if name in ("copy", "paste") else OBJECT,
            tree_only=True,
        )

    def new(name: str, title: str, run: Callable[[], object], icon: str, keys: str = "") -> Action:
        return Action(
            name,
            title,
            "Edit/3" if name == "import" else "Edit/3/Ne&w",
            run,
            shortcut=keys,
            icon=icon,
            enabled=lambda: objects.group is not None,
            context=FILE + GROUP,
        )

    return [
        in_tree("copy", "&Copy", objects.copy, "Ctrl+C", lambda: editor.workspace.selection),
        in_tree("paste", "&Paste", objects.paste, "Ctrl+V", lambda: objects.copied),
        in_tree("duplicate", "Dupl&icate", objects.duplicate, "Ctrl+D", lambda: objects.chosen),
        in_tree(
            "rename",
            "Rena&me or Move…",
            objects.rename,
            "F2",
            lambda: len(objects.chosen) == 1 or objects.named,
        ),
        in_tree("delete", "&Delete", objects.delete, "Del", lambda: objects.chosen),
        new("new-group", "New &Group…", objects.new_group, "group", "Ctrl+Shift+N"),
        new("new-dataset", "&New Dataset…", objects.new_dataset, "matrix"),
        new("new-link", "New &Link…", objects.new_link, "link"),
        new("import", "Imp&ort Array or CSV…", objects.import_file, "import", "Ctrl+I"),
    ]


def _is_stored(editor: Editor) -> bool:
    return editor.workspace.subject is None or editor.workspace.subject.is_stored


def _values(values: ValueCommands, editor: Editor) -> list[Action]:
    return [
        Action(
            "add-attribute",
            "Add &Attribute…",
            "Edit/4",
            values.add_attribute,
            icon="add",
            enabled=lambda: editor.file is not None and _is_stored(editor),
        ),
        Action(
            "fill",
            "&Fill with a Value…",
            "Edit/4",
            values.fill,
            tip="Give the selection or the whole dataset one value",
            enabled=values.has_values,
            context=DATASET,
        ),
        Action(
            "scale",
            "&Scale by a Factor…",
            "Edit/4",
            values.scale,
            tip="Multiply the selection or the whole dataset",
            enabled=lambda: values.has_values(Family.FLOAT, Family.INTEGER, Family.COMPLEX),
            context=DATASET,
        ),
        Action(
            "replace-nan",
            "R&eplace NaN and Inf…",
            "Edit/4",
            values.replace_non_finite,
            enabled=lambda: values.has_values(Family.FLOAT),
        ),
    ]
