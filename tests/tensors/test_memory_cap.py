"""Files that claim or have a huge size are refused for that reason, with too little memory to read them."""

import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from handoff_cases import addition

from refmodel.vectors.writing import save_vectors

CAPPED = """
import json, resource, sys
from refmodel import RefmodelError, load_vectors
from refmodel.tensors.files import read_tensor

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 200 * 2**20,) * 2)
for path, shape in json.loads(sys.argv[1]):
    try:
        read_tensor(path, "int32", shape) if "." in path else dict(load_vectors(path)[0].inputs)
        print("accepted")
    except RefmodelError as error:
        print(error)
"""


def npy_header(count):
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": "<i4", "fortran_order": False, "shape": (count,)})
    return buffer.getvalue()


def sparse(path, start, extra):
    path.write_bytes(start)
    os.truncate(path, len(start) + extra)


@pytest.mark.skipif(sys.platform != "linux", reason="the address space is capped through /proc and RLIMIT_AS")
def test_huge_claims_and_files_are_refused_under_a_memory_cap(tmp_path):
    files = [
        ("claim.npy", npy_header(10**12), 12, None, "needs 4,000,000,000,000 bytes"),
        ("other.npy", npy_header(2**28), 2**30, [3], "has shape (268435456,)"),
        ("past.npy", npy_header(2**30), 2**32, None, "past the limit tensor_bytes"),
        ("within.npy", npy_header(2**28), 2**30, None, "not enough memory"),
        ("header.npy", b"\x93NUMPY\2\0\xff\xff\xff\xff", 2**32, None, "length of 4,294,967,295"),
        ("address.hex", b"1 2 @fffffffff 3", 0, None, "leaves a gap"),
        ("long.hex", b"1 2 3", 2**30, [3], "far more than 3 words"),
        ("past.hex", b"", 2**32, None, "past the limit tensor_bytes"),
        ("long.bin", b"", 2**30, [3], "3 elements of int32 take 12"),
        ("past.bin", b"", 2**32, None, "past the limit tensor_bytes"),
    ]
    for name, start, extra, *_ in files:
        sparse(tmp_path / name, start, extra)
    sets = [
        ("claim", npy_header(10**12), 12, None, "shape"),
        ("cut", npy_header(3), 11, None, "there are 11"),
        ("altered", npy_header(3), 12, None, "has been altered"),
        ("grown", npy_header(3), 2**30, None, "there are 1,073,741,824"),
        ("swapped", npy_header(2**28), 2**30, None, "shape"),
    ]
    for name, start, extra, *_ in sets:
        save_vectors([addition()], tmp_path / name)
        sparse(tmp_path / name / "add/sum/input1.npy", start, extra)
    requests = json.dumps([(name, shape) for name, _, _, shape, _ in files + sets])
    result = subprocess.run([sys.executable, "-c", CAPPED, requests], cwd=tmp_path, capture_output=True, text=True)
    assert not result.stderr
    for (name, *_, message), line in zip(files + sets, result.stdout.splitlines(), strict=True):
        assert name in line
        assert message in line
