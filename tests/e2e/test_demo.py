"""`make demo` shows what it says that it shows."""

import re
import subprocess
from pathlib import Path

import pytest

DEMO = Path(__file__).resolve().parents[2] / "examples/demo.sh"


@pytest.mark.sluice_only
def test_the_demo(build):
    done = subprocess.run([DEMO, build / "sluice"], capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    assert re.findall(r"^ *\d+ (web\d) ", done.stdout, re.M) == "web1 web2 web3 web1 web2".split()
    assert re.search(r'"-endpoints 10.96.0.80:80/tcp #\d 10.244.0.13:8080"', done.stdout)
