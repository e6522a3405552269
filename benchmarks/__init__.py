"""Benchmarks against peers: `python -m benchmarks` in the checkout, or `make benchmark`."""

import sys
from pathlib import Path

# For `arm_verifier`. Its folder cannot be imported by name, because tosa-tools installs a package `conformance`.
sys.path.append(str(Path(__file__).parents[1] / "conformance"))
