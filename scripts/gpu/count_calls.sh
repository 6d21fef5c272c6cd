#!/usr/bin/env bash
# Builds the program with CUDA against stand-ins for nvcc and the driver, and tests how many calls its gradient steps
# make. It needs no GPU and proves no result. Run scripts/test first, for its Python environment.
set -euo pipefail
cd "$(dirname "$0")/../.."
work=$(realpath -m "${CARGO_TARGET_DIR:-target}/cuda-stand-in")
mkdir -p "$work/lib"

cc -shared -fPIC -O1 -o "$work/lib/libcuda.so" scripts/gpu/stand_in_driver.c
for name in cublas cublasLt cudart curand nvrtc; do
    cc -shared -x c -o "$work/lib/lib$name.so" /dev/null
done

# A target folder of its own keeps the stand-in's empty kernels out of any real build.
NVCC=$PWD/scripts/gpu/stand_in_nvcc.sh CUDARC_CUDA_VERSION=13000 CUDA_COMPUTE_CAP=90 LIBRARY_PATH=$work/lib \
    cargo build --locked --target-dir "$work" --bin zpolicy --features cuda \
    --config profile.dev.opt-level=0 --config profile.dev.debug=false
LD_LIBRARY_PATH=$work/lib ZPOLICY=$work/debug/zpolicy .venv/bin/pytest --quiet scripts/gpu/test_calls.py "$@"
