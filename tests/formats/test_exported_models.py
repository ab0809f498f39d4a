"""What holds alike for ONNX, TFLite and GGUF."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import h5studio
from tests.formats.model_samples import KEPT, copied

NAMES = ["onnx/external.onnx", "onnx/kinds.onnx", "tflite/int8.tflite", "gguf/mixed.gguf"]
CAPPED = """
import resource, sys
from pathlib import Path
from h5studio.models import read_model
from tests.formats.test_weights_fuzz import fuzz

resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
for file in map(Path, sys.argv[1:]):
    assert fuzz(file, file, also=lambda source: (read_model(source), source.vocabulary()))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the limits are Linux's")
def test_damaged_files_under_caps_on_memory_and_time(tmp_path):
    files = [copied(name, tmp_path / str(at)) for at, name in enumerate(NAMES)]
    subprocess.run(
        [sys.executable, "-W", "error", "-c", CAPPED, *files],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        check=True,
    )


@pytest.mark.parametrize("name", NAMES[1:])
def test_split_and_merge_keep_every_byte(name, tmp_path):
    h5studio.split(KEPT / name, parts=2, out_dir=tmp_path / "parts")
    h5studio.merge(sorted((tmp_path / "parts").iterdir()), tmp_path / Path(name).name)
    assert (tmp_path / Path(name).name).read_bytes() == (KEPT / name).read_bytes()
