#!/usr/bin/env bash
# Builds target/zpolicy-gpu-check.tar.xz, which runs on a machine with CUDA 13 and no Rust. Building
# needs no GPU. It uses the toolkit in CUDA_HOME, or nvcc's, or else installs one with micromamba.
# CUDA_COMPUTE_CAP names the GPU's generation: the default, 90, is an H100 or H200.
set -euo pipefail
cd "$(dirname "$0")/../.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
name=zpolicy-gpu-check
# With the source beside it, it fits an upload of 64 MiB.
max_bytes=60000000

fail() {
    echo "error: $1" >&2
    exit 1
}

if [[ -z ${CUDA_HOME:-} ]] && command -v nvcc >/dev/null; then
    CUDA_HOME=$(dirname "$(dirname "$(command -v nvcc)")")
elif [[ -z ${CUDA_HOME:-} ]]; then
    CUDA_HOME=$target/cuda-toolkit
    if [[ ! -x $CUDA_HOME/bin/nvcc ]]; then
        command -v micromamba >/dev/null || fail "set CUDA_HOME to a CUDA 13 toolkit, or install micromamba"
        micromamba create --yes --quiet --prefix "$CUDA_HOME" --channel conda-forge cuda-version=13.0 \
            cuda-nvcc-impl cuda-nvrtc-dev cuda-cudart-dev cuda-driver-dev libcublas-dev libcurand-dev
    fi
fi
[[ $("$CUDA_HOME/bin/nvcc" --version) == *"release 13."* ]] || fail "$CUDA_HOME is not a CUDA 13 toolkit"
export CUDA_HOME PATH=$CUDA_HOME/bin:$PATH CUDA_COMPUTE_CAP=${CUDA_COMPUTE_CAP:-90}

# Both commands name both packages, so that candle gets the same features and is compiled once.
options=(--release --locked --package zpolicy --package zpolicy-kernels --features cuda)
cargo build "${options[@]}" --bin zpolicy --example timings
tests=$(cargo test "${options[@]}" --lib --no-run --message-format json-render-diagnostics |
    sed -n 's/.*"executable":"\([^"]*zpolicy_kernels-[^"]*\)".*/\1/p')

folder=$target/$name
rm -rf "$folder" "$folder.tar.xz"
mkdir "$folder"
strip -o "$folder/zpolicy" "$target/release/zpolicy"
strip -o "$folder/timings" "$target/release/examples/timings"
strip -o "$folder/kernel-tests" "$tests"
cp scripts/gpu/{run_check,every_method,time_warp}.sh scripts/gpu/{compare_updates,time_pytorch}.py "$folder"
cp --parents scripts/{common,peers}/*.py presets/suites.toml "$folder"
# All three programs hold candle's kernels, which a large dictionary stores once.
tar --create --directory "$target" "$name" | xz --threads=1 --lzma2=preset=1,dict=192MiB >"$folder.tar.xz"

bytes=$(wc -c <"$folder.tar.xz")
((bytes < max_bytes)) || fail "$folder.tar.xz has $bytes bytes, and should have under $max_bytes"
echo "$folder.tar.xz: $bytes bytes, for compute capability $CUDA_COMPUTE_CAP"
echo "Unpack it on the GPU's machine and run $name/run_check.sh cuda:0"
