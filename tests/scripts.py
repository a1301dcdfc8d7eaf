"""Code that needs a process of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process controls")

PREAMBLE = """
import os, numpy as np, rboost
X = np.random.default_rng(0).normal(size=(20_000, 5))
def fit(**params):
    return rboost.Booster(n_estimators=3, **params).fit(X, X[:, 0])
def status(field):
    lines = dict(line.split(":", 1) for line in open("/proc/self/status"))
    return int(lines[field].split()[0])
def allow_megabytes(count):
    import resource
    resource.setrlimit(resource.RLIMIT_DATA, [(status("VmData") << 10) + (count << 20)] * 2)
"""


def run_script(body, launcher=()):
    command = [*launcher, sys.executable, "-c", PREAMBLE + textwrap.dedent(body)]
    # Else mimalloc reserves a gigabyte at once, which a cap on memory would not notice in use.
    environment = os.environ | {"MIMALLOC_ARENA_RESERVE": "32MiB"}
    return subprocess.check_output(command, env=environment, text=True, timeout=60).strip()
