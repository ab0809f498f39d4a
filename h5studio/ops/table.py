"""The operations, as data. Commands, wizards, menus and advice follow from these rows.

The module of the same name has `plan`, which takes the options by name, and `run`. It is imported
only by the process that does the work.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from h5studio.core.options import (
    CSV,
    DATA,
    FORCE,
    INPUTS,
    LABELS,
    LAYER,
    LIKE,
    LOSSY,
    ONLY,
    RAW,
    SPARE_ROWS,
    Option,
    switch,
)


class Operation(NamedTuple):
    name: str
    summary: str
    help: str  # the command's, with its examples after a line that says so
    options: tuple[Option, ...]
    planner: str = "plan"  # another function, where `plan` takes a record of parsed options
    previews: str = ""  # a keyword that has the plan say more, for a dry run or a wizard
    survives_damage: bool = False  # a file that breaks HDF5 is planned again, without that object

    def option(self, name: str) -> Option:
        return next(option for option in self.options if option.name == name)

    def given(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The values that differ from the defaults, in the order of the options."""
        pairs = ((option, values.get(option.name)) for option in self.options)
        return {option.name: value for option, value in pairs if option.is_given(value)}

    def command(self, values: Mapping[str, Any]) -> list[str]:
        given = self.given(values).items()
        return [self.name, *(word for name, v in given for word in self.option(name).words(v))]


def _input(missing: str, name: str = "file", label: str = "File", metavar: str = "FILE") -> Option:
    """With `...` in its `metavar`, it takes several files."""
    many, hint = metavar.endswith("..."), "Choose a file, or drop one here"
    return Option(name, "", label, "", "input", metavar, many=many, missing=missing, hint=hint)


def _out(help: str = "The file to write.", missing: str = "Choose the file to write.") -> Option:
    return Option("out", "-o --output", "Output", help, "output", "OUT", missing=missing)


def _axis(label: str, help: str) -> Option:
    return Option("axis", "--axis", label, help, "integer", "N", hint="Automatic")


def _picked(name: str, label: str, help: str, hint: str, metavar: str = "PATH") -> Option:
    return Option(
        name, f"--{name}", label, f"{help} Repeatable.", metavar=metavar, many=True, hint=hint
    )


def _on_conflict(label: str, help: str, stop: str, **more: str) -> Option:
    choices = {"error": stop, "first": "Keep the first file's", "last": "Keep the last file's"}
    return Option(
        "on_conflict", "--on-conflict", label, help, default="error", choices=choices | more
    )


_COMPRESSIONS = "none, lzf, gzip, lz4, zstd or blosc; gzip and zstd take a level, as in gzip:6."

SPLIT = Operation(
    "split",
    "Split a file into parts within a size limit",
    """Split any file, or a model's folder, into parts that merge back into it, byte for byte.

Each part is an HDF5 file that shows its share of the tensors.

Examples:
  h5studio split model.h5 --max-size 90MiB
  h5studio split model.h5 --max-size "1,5 GB" -o upload
  h5studio split model.safetensors --parts 4 --with-script
  h5studio split pytorch_model.bin --max-size 2GB --shards""",
    (
        _input("Choose the file to split, or drop it here."),
        Option(
            "max_size",
            "--max-size",
            "At most",
            "No part is larger: 90MiB, 100 MB, or bytes.",
            metavar="SIZE",
            hint="90 MiB",
        ),
        Option(
            "parts", "--parts", "Exactly", "Make N parts of about one size instead.", "integer", "N"
        ),
        Option(
            "out_dir", "-o --output", "Folder", "Default: NAME_parts beside FILE.", "folder", "DIR"
        ),
        switch(
            "with_script",
            "--with-script",
            "Add a script that restores it",
            "Add a Python script that restores the file where H5 Studio is not installed.",
        ),
        switch(
            "shards",
            "--shards",
            "Write shards for Transformers",
            "Write the safetensors shards and index that Transformers loads, not parts.",
        ),
        FORCE,
    ),
    survives_damage=True,
)
MERGE = Operation(
    "merge",
    "Merge parts, pieces or shards into one file",
    """Merge parts, byte pieces, files with different objects, or shards into one file.

It works out which of these it was given, and says so. One part, one piece or a folder stands
for the whole set. Keras files damaged by a copying script are repaired, a single one too.

Examples:
  h5studio merge model_parts -o model.h5
  h5studio merge model.h5.part* -o model.h5
  h5studio merge a.h5 b.h5 -o both.h5 --on-conflict last
  h5studio merge piece_*.h5 -o model.h5 --like other_fold.h5
  h5studio merge shard_*.h5 -o data.h5 --concat""",
    (
        _input(
            "Add the files to merge, or drop them here. One part is enough.",
            "files",
            "Files",
            "FILE...",
        ),
        _out("Default: beside the first FILE.", missing="")._replace(hint="Beside the first file"),
        Option(
            "case",
            "--case",
            "Treat as",
            "What the files are, if not what they appear to be.",
            choices={
                "parts": "Parts written by Split",
                "pieces": "Byte pieces of one file",
                "union": "Files holding different objects",
                "repair": "Damaged by a script, to be repaired",
                "concat": "Shards of the same datasets",
            },
            hint="Work it out",
        ),
        switch("concat", "--concat", "", "Join same-named datasets, in the order given."),
        _axis("Axis", "The axis to join along. Default: that of last_index, or else 0."),
        _picked(
            "counter", "Counters", "Joining: these numbers count on from file to file.", "None"
        ),
        _picked(
            "offset",
            "Offsets",
            "Joining: these are row numbers in TARGET, and move with its rows.",
            "None",
            "PATH[=TARGET]",
        ),
        _picked("join", "Join anyway", "Join this, though it is the same in every file.", "None"),
        SPARE_ROWS,
        _on_conflict(
            "Conflicts",
            "Where files disagree: stop, keep the first or last, or put each in its own group.",
            "Choose what to keep…",
            group="Keep each file under its own group",
        ),
        LIKE._replace(
            help="Restore root attributes from this model.",
            hint="A file of the same architecture, to restore what was lost",
        ),
        Option(
            "layer_order",
            "--layer-order",
            "Change layer order",
            "The order of the layers that have weights.",
            metavar="A,B,C",
        ),
        switch("accept_order", "--accept-order", "", "Confirm the layer order that is proposed."),
        FORCE,
    ),
    planner="plan_as_typed",
)
AVERAGE = Operation(
    "average",
    "Average the weights of folds or checkpoints",
    """Average the weights of two or more folds or checkpoints of one model.

Optimizer state is dropped. Integers, text and quantized layers are copied from the first fold.
The ending of OUT chooses its format: .keras, .safetensors, .pt, .npz or .h5. Without one,
PyTorch files and Hugging Face folders keep their format, and others become HDF5.

Examples:
  h5studio average fold0.h5 fold1.h5 fold2.h5 -o mean.h5
  h5studio average fold*.weights.h5 -o mean.weights.h5 --weights 2,1,1
  h5studio average epoch{1,2,3}.keras -o ema.keras --method ema --decay 0.6
  h5studio average task*.pt -o merged.pt --method ties --base pretrained.pt
  h5studio average fold*.h5 -o mean.h5 --layers 'dense*' --dry-run
  h5studio average seed*.weights.h5 -o mean.weights.h5 --align --like model.keras
  h5studio average seed*.keras -o mean.keras --align --data rows.h5 --inputs x --labels y""",
    (
        _input("Drop two or more folds here.", "folds", "Folds", "FOLD..."),
        _out(),
        Option(
            "weights",
            "--weights",
            "Weight",
            "How much each fold counts in the mean. For slerp, 3,1 goes a quarter of the way.",
            metavar="N,N,...",
        ),
        Option(
            "method",
            "--method",
            "Method",
            "ema is the exponential moving average; give it the oldest fold first. soup adds "
            "folds, best first, unless they lower the score. slerp interpolates two models on an "
            "arc. ties merges what the folds changed in a base model.",
            default="mean",
            choices={
                "mean": "Mean",
                "median": "Median",
                "ema": "Moving average, oldest first",
                "soup": "Greedy soup",
                "slerp": "Slerp of two models",
                "ties": "TIES",
            },
        ),
        Option(
            "decay",
            "--decay",
            "Decay",
            "How much of the earlier folds is kept as each later one is added. Default: 0.5.",
            metavar="D",
        ),
        Option(
            "base",
            "--base",
            "Base model",
            "For ties: the model from which all the folds were fine-tuned.",
            "input",
            "MODEL",
            hint="The model from which the folds were fine-tuned",
        ),
        Option(
            "density",
            "--density",
            "Density",
            "For ties: the share of each fold's changes that is kept, largest first. Default: 0.2.",
            metavar="K",
        ),
        Option(
            "scale",
            "--scale",
            "Scale",
            "For ties: what the merged change is multiplied by. Default: 1.",
            metavar="S",
        ),
        Option(
            "layers",
            "--layers",
            "Layers",
            "Average only layers whose name, class or path matches; !PATTERN leaves layers out. "
            "The other layers are copied from the first fold.",
            metavar="PATTERN",
            many=True,
            hint="All, or such as dense*, !dense_2",
        ),
        switch("align", "--align", "Align", "First reorder hidden units, so that the folds match."),
        LIKE._replace(help="For folds of weights alone: the whole model, or its config.json."),
        DATA._replace(
            help="Rows on which to measure BatchNormalization again and, when aligning, to match "
            "units and refit each layer.",
            missing="",
            hint="Optional: rows to fit and score the result on",
        ),
        INPUTS._replace(missing=""),
        LABELS._replace(
            help="The dataset of labels, to score the folds and the result.", missing=""
        ),
        Option(
            "score_data",
            "--score-data",
            "Score on",
            "Score on this file instead, which has the same datasets.",
            "input",
            "FILE",
            hint="The same rows, or a file of held-out ones",
        ),
        FORCE,
    ),
    planner="plan_as_typed",
)
TRANSPLANT = Operation(
    "transplant",
    "Copy the weights that match from one model into another",
    """Write TARGET with every layer's weights that SOURCE has too, such as a trained trunk.

Layers are paired by name. A layer is copied whole or not at all, and each that is not is named.

Examples:
  h5studio transplant pretrained.keras new_head.keras -o start.keras
  h5studio transplant old.h5 new.h5 -o start.h5 --pair features=backbone --keep dense_2
  h5studio transplant bert.safetensors classifier.pt -o start.pt --dry-run""",
    (
        _input("Choose the model that has the trained weights.", "source", "Source", "SOURCE"),
        _input("Choose the model that is to get them.", "target", "Target", "TARGET"),
        _out(),
        Option(
            "pairs",
            "--pair",
            "Take it from",
            "Give TARGET's layer or block NEW the weights of SOURCE's OLD. Repeatable.",
            metavar="OLD=NEW",
            default=(),
            many=True,
        ),
        Option(
            "keep",
            "--keep",
            "Keep its own weights",
            "Leave this layer or block of TARGET as it is. Repeatable.",
            metavar="NAME",
            default=(),
            many=True,
        ),
        LOSSY._replace(
            label="Let tiny values become zero",
            help="Let values become zero where TARGET's type is too narrow for them.",
        ),
        FORCE,
    ),
)
EXTRACT = Operation(
    "extract",
    "Copy chosen objects into a new file",
    """Copy chosen objects of an HDF5 file into a new file, losing nothing.

What they depend on comes along: dimension scales, named types, the targets of references and
soft links, and the sources of virtual datasets.

Examples:
  h5studio extract data.h5 /train/images /train/labels -o train.h5
  h5studio extract model.h5 /model_weights/dense -o dense.h5 --dry-run""",
    (
        _input("Choose the file to extract from."),
        Option(
            "chosen",
            "",
            "Objects",
            metavar="PATH...",
            many=True,
            missing="Tick at least one object.",
        ),
        _out(),
        FORCE,
    ),
)
CONVERT = Operation(
    "convert",
    "Convert tensors to another format, or drop optimizer state",
    """Convert the tensors of SRC to the format that the output's name ends in.

SRC is in any format that can be opened. Whatever the target cannot hold is listed first.

Examples:
  h5studio convert model.keras -o model.safetensors
  h5studio convert run/ckpt-12 -o weights.h5 --drop-optimizer
  h5studio convert model.weights.json -o whole.weights.h5
  h5studio convert model.keras -o small.keras --drop-optimizer""",
    (
        _input("Choose the file to convert.", metavar="SRC"),
        _out("A .h5, .safetensors, .pt or .npz file."),
        switch(
            "drop_optimizer",
            "--drop-optimizer",
            "Drop optimizer state",
            "Leave out the optimizer's state, which only further training needs.",
        ),
        SPARE_ROWS,
        FORCE,
    ),
)
EXPORT = Operation(
    "export",
    "Write a dataset or a slice as .npy or CSV",
    """Write the dataset at PATH, or a slice of it, as .npy or CSV. Every value is exact.

Examples:
  h5studio export data.h5 /images -o first.csv --slice "0,:,:"
  h5studio export model.h5 /dense/dense/kernel:0 -o kernel.npy""",
    (
        _input("Choose the file to export from.", "source"),
        Option("path", "", "Dataset", metavar="PATH", missing="Choose the dataset to export."),
        _out("A .npy, .csv or .tsv file."),
        Option(
            "selection",
            "--slice",
            "Slice",
            'As in NumPy: "0,:4".',
            metavar="INDEX",
            hint="All of it, or an index such as 0, :4",
        ),
        SPARE_ROWS,
        RAW,
        FORCE,
    ),
)
APPEND = Operation(
    "append",
    "Append rows from .npy, CSV or HDF5 to a dataset",
    """Append the rows in DATA to the dataset PATH of FILE: all of them, or none.

DATA is .npy, .npz, CSV or HDF5; name a dataset in it as shard.h5:/images. A missing FILE or
dataset is created. A last_index attribute is honoured and kept up to date.

Examples:
  h5studio append train.h5 images more.npy
  h5studio append train.h5 images more.npy --with label more.csv
  h5studio append embeds.h5 embeds shard1.h5 shard2.h5:/other --axis 1""",
    (
        _input("Choose the file to append to."),
        Option(
            "path",
            "",
            "To",
            "A path that does not exist yet makes a new dataset.",
            metavar="PATH",
            missing="Name the dataset to append to.",
        ),
        _input("Add a file of rows, or drop one here.", "data", "Data", "DATA..."),
        Option(
            "companions",
            "--with",
            "In step with",
            "Also append DATA to the dataset PATH, in step. May be repeated.",
            "dataset and input",
            "PATH DATA",
            many=True,
            keyword=None,
        ),
        _axis("Axis", "Append along it. Default: the growable one."),
        switch(
            "one_row",
            "--row",
            "Each file is one row",
            "Each DATA is one row, even of a new dataset.",
        ),
        Option(
            "compression",
            "--compression",
            "",
            f"For a new dataset: {_COMPRESSIONS}",
            "text",
            "NAME",
        ),
        LOSSY,
        *CSV,
    ),
    planner="plan_as_typed",
)
REPACK = Operation(
    "repack",
    "Change chunks, compression, float width or growability",
    """Copy FILE with other chunks, compression, float width or growth, keeping all else.

Examples:
  h5studio repack embeds.h5 -o fast.h5 --chunks auto
  h5studio repack train.h5 -o small.h5 --dry-run      (tries every compression)
  h5studio repack train.h5 -o small.h5 --compression gzip:6 --floats float16
  h5studio repack train.h5 -o more.h5 --growable --chunks rows --only images""",
    (
        _input("Choose the file to repack."),
        _out(),
        Option(
            "chunks",
            "--chunks",
            "Chunks",
            "rows suits reading and appending by row; auto keeps the last axes whole.",
            metavar="rows|auto|N,N",
            choices={
                "rows": "By rows, for batches and appending",
                "auto": "Automatic, with the last axes whole",
            },
            hint="Keep",
        ),
        Option(
            "compression",
            "--compression",
            "Compression",
            _COMPRESSIONS,
            metavar="NAME",
            choices={
                "none": "None",
                "lzf": "lzf: quick, built into h5py",
                "gzip": "gzip: read by every program",
                "gzip:9": "gzip:9: smaller, slow to write",
                "lz4": "lz4: quickest, needs a plug-in",
                "zstd": "zstd: small and quick, needs a plug-in",
                "blosc": "blosc: quick, needs a plug-in",
            },
            hint="Keep",
        ),
        Option(
            "floats",
            "--floats",
            "Floats",
            "Store floats in this width. A value that would overflow is refused.",
            choices={name: name for name in ("float16", "float32", "float64")},
            hint="Keep",
        ),
        Option(
            "growable",
            "--growable/--fixed",
            "Growth",
            "Let rows be appended, or fix the shape.",
            "flag",
            choices={True: "Growable", False: "Fixed"},
            hint="Keep",
        ),
        _axis("Axis of the rows", "The axis of the rows. Default: the growable one."),
        ONLY,
        FORCE,
    ),
    planner="plan_as_typed",
    previews="compare",
)
SELECT = Operation(
    "select",
    "Select rows, or divide them into training and test sets",
    """Write the rows of FILE that are in a range, pass a condition and are no duplicates.

Datasets with as many rows stay in step. The other datasets and all attributes are copied.
Divided rows go to one file for each set, such as OUT_train.h5 or OUT_fold0.h5.

Examples:
  h5studio select data.h5 -o some.h5 --where "label != 3 and weight > 0.5"
  h5studio select data.h5 -o clean.h5 --unique images --rows 0:50000
  h5studio select data.h5 -o set.h5 --divide train=80%,valid=10%,test=10% --stratify label
  h5studio select data.h5 -o folds/data.h5 --folds 5 --seed 1""",
    (
        _input("Choose the file to select from."),
        _out(),
        Option(
            "where",
            "--where",
            "Where",
            "Keep the rows that pass: comparisons, in, is nan, and, or, not.",
            metavar="CONDITION",
            hint="Such as: label in (1, 7) and weight > 0.5",
        ),
        Option(
            "rows",
            "--rows",
            "Rows",
            "Keep these rows, counted from 0 as in Python.",
            metavar="A:B",
            hint="All, or a range such as 0:1000",
        ),
        _picked(
            "unique", "Unique by", "Keep the first of the rows that are equal here.", "Nothing"
        ),
        Option(
            "divide",
            "--divide",
            "Sets",
            "Deal the rows out at random, as in train=80%,test=20%.",
            metavar="NAME=SHARE",
            many=True,
        ),
        Option("folds", "--folds", "Folds", "Deal the rows out to K equal folds.", "integer", "K"),
        Option(
            "stratify",
            "--stratify",
            "Stratify by",
            "Share out each class of these labels evenly.",
            metavar="PATH",
            hint="Nothing",
        ),
        Option("seed", "--seed", "Seed", "Decides how rows are dealt. Default: 0.", "integer", "N"),
        _picked(
            "along", "Rows of", "This dataset has the rows, where that is unclear.", "Automatic"
        ),
        _picked("keep", "Copy whole", "Copy this whole, though it has as many rows.", "Nothing"),
        _axis("Axis", "The axis of the rows. Default: that of last_index, or else 0."),
        SPARE_ROWS,
        FORCE,
    ),
)
FUEL = Operation(
    "fuel",
    "Name the rows for training and testing, as Fuel reads them",
    """Show or set the named splits, such as train and test, that Fuel and Batches read.

Several files are joined into OUT, by default as one split each, named after the file.

Examples:
  h5studio fuel data.h5                               (shows its splits)
  h5studio fuel data.h5 --split train=0:900 --split test=900:1000
  h5studio fuel data.h5 --split train=80% --split valid=10% --split test=10%
  h5studio fuel train.h5 test.h5 -o data.h5""",
    (
        _input("Add an HDF5 file, or drop one here.", "files", "Files", "FILE..."),
        Option(
            "requests",
            "--split",
            "Splits",
            "A range or a share of the rows. When joining, NAME alone names the next file's rows.",
            metavar="NAME=ROWS",
            many=True,
            hint="train=0:900, test=900:1000, or shares: train=90%",
        ),
        Option(
            "sources",
            "--source",
            "Datasets",
            "A dataset at the root to cover. Default: the largest, and all with as many rows.",
            metavar="NAME",
            many=True,
            hint="The largest, and all with as many rows",
        ),
        _out("Write a new file.", missing=""),
        _on_conflict(
            "Where they differ",
            "When joining: whose attribute or object to keep where the files differ.",
            "Stop",
        ),
        SPARE_ROWS,
        FORCE._replace(
            label="Replace the splits that the file has",
            help="Replace the output, or the splits that FILE has.",
        ),
    ),
)
# It has no wizard, and so is not among the `OPERATIONS`.
PREDICT = Operation(
    "predict",
    "Run a model on data, and write its outputs",
    """Run a model on each row of a data file, and write its outputs or a layer's activations.

Examples:
  h5studio predict model.keras --data eval.h5 --inputs x -o outputs.npy
  h5studio predict model.h5 --data eval.h5 --inputs x --layer dense_1 -o features.npy
  h5studio predict twins.keras --data pairs.npz --inputs left --inputs right -o same.npy""",
    (
        _input("Choose the model to run.", "model", "Model", "MODEL"),
        DATA,
        INPUTS,
        _out("A .npy file, or a .npz or .h5 file for all the outputs."),
        LAYER,
        LIKE._replace(help="For a file of weights alone: the whole model, or its config.json."),
        SPARE_ROWS,
        FORCE,
    ),
)

OPERATIONS = {
    operation.name: operation
    for operation in (
        SPLIT,
        MERGE,
        AVERAGE,
        TRANSPLANT,
        EXTRACT,
        CONVERT,
        EXPORT,
        APPEND,
        REPACK,
        SELECT,
        FUEL,
    )
}
