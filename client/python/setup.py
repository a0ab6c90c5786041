"""Puts the API's descriptors in the package, where they suit any version of protobuf."""

import subprocess
import sys
from pathlib import Path

from setuptools import setup

HERE = Path(__file__).resolve().parent
PROTO = HERE / "../../proto"

# A source distribution has the descriptors instead of the folder.
if PROTO.exists():
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_imports"]
    output = f"--descriptor_set_out={HERE / 'src/learnd/api.binpb'}"
    subprocess.run([*protoc, output, "learnd/v1/service.proto"], cwd=PROTO, check=True)

setup()
