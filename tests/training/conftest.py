import subprocess
import sysconfig
import textwrap

import pytest

from tests.samples import PROJECT


@pytest.fixture
def run_under(tmp_path):
    """Run code with another interpreter, and give what it prints."""

    def run(python, code, *args):
        script = tmp_path / "script.py"
        # What that interpreter lacks of our own needs, it takes from this one.
        places = [str(PROJECT), sysconfig.get_path("platlib")]
        script.write_text(f"import sys; sys.path += {places!r}\n{textwrap.dedent(code)}")
        done = subprocess.run([python, script, *args], capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
