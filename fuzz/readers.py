"""Fuzzes one of the Python model readers with atheris, and uses whatever loads.

Usage: python fuzz/readers.py FORMAT [libFuzzer options]
"""

import random
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "tests"))

with atheris.instrument_imports(include=["rboost"]):
    import rboost._interop.from_lightgbm
    import rboost._interop.from_xgboost
    import rboost.sklearn  # noqa: F401

from damage import FORMATS, damaged, loads_and_works  # noqa: E402


def main(name: str, *options: str) -> None:
    """Fuzz from the format's corpus, which starts as a few real models."""
    form, corpus = FORMATS[name], HERE / "corpus" / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, content in enumerate(form.samples()):
        (corpus / f"sample-{number}").write_bytes(content)

    def mutate(content: bytes, max_size: int, seed: int) -> bytes:
        if seed % 4:
            with suppress(Exception):  # Earlier damage may have left no structure to keep.
                return damaged(random.Random(seed), content, form)[:max_size]
        return atheris.Mutate(content, max_size)

    with tempfile.TemporaryDirectory() as folder:
        atheris.Setup(
            [sys.argv[0], str(corpus), "-max_len=16384", "-timeout=10", *options],
            lambda content: loads_and_works(form, content, Path(folder)),
            custom_mutator=mutate,
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
