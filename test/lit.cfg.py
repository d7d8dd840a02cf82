# Run under utils/env, which puts benday, benday-opt, FileCheck, not and split-file on the path.
# ruff: noqa: F821  (lit provides `config`.)
import os
from pathlib import Path

import lit.formats

tests = Path(__file__).resolve().parent

config.name = "benday"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".onnxtxt", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(tests)
config.test_exec_root = str(tests.parent / "build" / "test")
config.environment["PATH"] = os.environ["PATH"]
config.environment["BENDAY_VERIFY"] = "1"
config.environment["BENDAY_CACHE_BYTES"] = "0"
