"""The table of commands. It is read at every start, so it imports none of them."""

from h5studio.ops.table import OPERATIONS, PREDICT

# Name: the module in this package that defines it, and its line in the help.
COMMANDS = {
    "ls": ("browse", "List the objects in a file"),
    "show": ("browse", "Show an object's attributes, storage and values"),
    "stats": ("browse", "Give exact statistics and histograms"),
    "layers": ("layers", "List a model's layers, as Keras's summary does"),
    "predict": ("predictions", PREDICT.summary),
    "score": ("predictions", "Give the accuracy and loss of models, side by side"),
    "check": ("models", "Look for faults in a model or data file"),
    "diff": ("models", "Compare files, tensor by tensor"),
    **{name: ("operations", operation.summary) for name, operation in OPERATIONS.items()},
    "fuel": ("fuel", OPERATIONS["fuel"].summary),
    "demo": ("demo", "Try H5 Studio on sample files"),
    "register": ("desktop", "Open model files by double-click"),
    "unregister": ("desktop", "Undo register"),
    "completion": ("completion", "Print the shell completion script"),
}
