#!/usr/bin/env bash
# Compiles every kernel with NVRTC and type-checks the `cuda` feature, with no GPU and no CUDA
# toolkit. ZPOLICY_TEST_PYTHON may name an interpreter that has pip.
set -euo pipefail
cd "$(dirname "$0")/../.."
nvrtc_version=13.0.88
work=$(realpath -m "${CARGO_TARGET_DIR:-target}/cuda-without-gpu")
mkdir -p "$work"

python=${ZPOLICY_TEST_PYTHON:-$work/venv/bin/python}
if [[ -z ${ZPOLICY_TEST_PYTHON:-} && ! -x $work/venv/bin/pip ]]; then
    python3 -m venv "$work/venv"
fi

# In a folder of its own, because PyTorch pins another version of the same package.
nvrtc=$work/nvrtc-$nvrtc_version
if [[ ! -d $nvrtc ]]; then
    rm -rf "$nvrtc.partial"
    "$python" -m pip install --quiet --disable-pip-version-check --no-deps --only-binary=:all: \
        --target "$nvrtc.partial" "nvidia-cuda-nvrtc==$nvrtc_version"
    mv "$nvrtc.partial" "$nvrtc"
fi
"$python" scripts/gpu/compile_kernels.py "$nvrtc/nvidia/cu13/lib"

# A target folder of its own keeps the stand-in's empty kernels out of any real build. Only
# zpolicy-kernels has code that depends on the feature.
NVCC=$PWD/scripts/gpu/stand_in_nvcc.sh CUDARC_CUDA_VERSION=13000 CUDA_COMPUTE_CAP=90 \
    cargo clippy --locked --target-dir "$work/target" --package zpolicy-kernels --features cuda \
    --all-targets -- --deny warnings
echo "the cuda feature type-checks"
