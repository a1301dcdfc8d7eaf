"""Install rboost into an empty environment outside the checkout, and run its main job there."""

import argparse
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("package", help="a wheel, a source distribution or a git URL")
parser.add_argument("--oldest", action="store_true", help="use each dependency's lower bound")
arguments = parser.parse_args()

requirements = [arguments.package]
if arguments.oldest:
    project = tomllib.loads((HERE.parent / "pyproject.toml").read_text("utf-8"))["project"]
    requirements += [each.replace(">=", "==") for each in project["dependencies"]]

with tempfile.TemporaryDirectory() as folder:
    builder = venv.EnvBuilder(with_pip=True, symlinks=sys.platform != "win32")
    builder.create(folder)
    python = builder.ensure_directories(folder).env_exe
    subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
    subprocess.run([python, "-I", "-W", "error", HERE / "main_job.py"], cwd=folder, check=True)
