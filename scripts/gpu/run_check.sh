#!/usr/bin/env bash
# Usage: run_check.sh [cuda:N|cpu], from the archive that build_check.sh makes.
# Tests the kernels, moves a training run between the device and the CPU, and prints timings.
# PYTHON may name an interpreter that has PyTorch and JAX, ZPOLICY_PYTHON one that has mujoco-warp, and
# KITCHEN_DEMOS the demonstrations of Kitchen.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
device=${1:-cuda:0}
python=${PYTHON:-python3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

fail() {
    echo "error: $1" >&2
    exit 1
}

# number KEY JSON: an inner object may repeat the key, so only what precedes it is read.
number() {
    grep -oP "^\{[^{]*\"$1\":\K[-+.0-9eE]+" <<<"$2" || fail "no $1 in $2"
}

# require CONDITION MESSAGE
require() {
    awk "BEGIN { exit !($1) }" || fail "$2: $1 is false"
}

# train_to EPISODES DEVICE ARGUMENTS...
train_to() {
    local summary before
    summary=$("$here/zpolicy" train "${@:3}" "train.episodes=$1" --device "$2" --json)
    require "$(number episodes "$summary") == $1" "training on $2 ended elsewhere"
    before=$(number return_before "$summary")
    require "$(number return "$summary") > $before + ${before#-}" "the return on $2 has not doubled"
}

compare_evaluations() {
    local there on_cpu
    there=$(number return "$("$here/zpolicy" eval "$work/run" --device "$device" --json)")
    on_cpu=$(number return "$("$here/zpolicy" eval "$work/run" --device cpu --json)")
    echo "the checkpoint's return is $there on $device and $on_cpu on cpu"
    require "($there - $on_cpu)^2 <= (0.01 * $on_cpu)^2" "the two returns are over 1% apart"
}

[[ -x $here/zpolicy ]] || fail "run the copy of this script in the archive that build_check.sh makes"
toolkit=${CUDA_HOME:-/usr/local/cuda}
python_libraries=${LD_LIBRARY_PATH:-}
export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$toolkit/lib64:$toolkit/lib
if missing=$(ldd "$here/zpolicy" 2>&1 | grep 'not found'); then
    fail "these need NVIDIA's driver, and CUDA 13 in CUDA_HOME or on LD_LIBRARY_PATH:"$'\n'"$missing"
fi

echo "== Opening $device"
"$here/zpolicy" eval --agent scripted task.name=baxter-reach --episodes 1 --device "$device" \
    --out "$work/scripted" >/dev/null

echo "== Each kernel on $device against its plain form on the CPU"
ZPOLICY_TEST_DEVICE=$device "$here/kernel-tests" --test-threads 1

echo "== Training on $device, resuming on the CPU, and resuming on $device"
train_to 3200 "$device" baxter-reach train.pictures=false --out "$work/run"
compare_evaluations
train_to 3520 cpu --resume "$work/run"
compare_evaluations
train_to 3840 "$device" --resume "$work/run"

echo "== One seed twice on $device"
for copy in first second; do
    "$here/zpolicy" train baxter-reach learner.name=sac train.episodes=160 train.pictures=false \
        --device "$device" --out "$work/$copy" --json >/dev/null
done
"$python" "$here/compare_updates.py" "$work/first" "$work/second" --exactly

echo "== Kitchen to its score on $device"
if [[ -n ${KITCHEN_DEMOS:-} ]]; then
    summary=$("$here/zpolicy" train kitchen "skills.demos=$KITCHEN_DEMOS" --seed 3 train.pictures=false \
        --device "$device" --out "$work/kitchen" --json)
    echo "$(number score "$summary") goals after $(number seconds "$summary") s"
    require "$(number score "$summary") >= 3.5" "Kitchen has not been learned"
else
    echo "Kitchen is skipped. Set KITCHEN_DEMOS to its demonstrations."
fi

echo "== Each learner and each decoder on $device"
"$here/every_method.sh" "$here/zpolicy" "$device"

echo "== A few steps of the published settings, whose decoder and actions take other paths"
"$here/zpolicy" train reference task.name=baxter-reach policy.variable_nseg=true skills.steps=20 \
    train.episodes=4 train.validation_episodes=4 train.pictures=false \
    --device "$device" --out "$work/reference"

echo "== Kitchen on MuJoCo Warp"
if "${ZPOLICY_PYTHON:-python3}" -c 'import mujoco_warp' 2>/dev/null; then
    if [[ $device == cpu ]]; then worlds=(64); else worlds=(1024 4096); fi
    "$here/time_warp.sh" "$here/zpolicy" "$device" "${worlds[@]}"
else
    echo "MuJoCo Warp is skipped. Set ZPOLICY_PYTHON to an interpreter that has mujoco-warp."
fi

echo "== Timings on $device"
# zpolicy's allocator keeps freed memory. This makes glibc's do so too, for all three forms.
export MALLOC_TRIM_THRESHOLD_=1073741824 MALLOC_MMAP_THRESHOLD_=33554432
table=$("$here/timings" "$device" "$work/timings.json")
if [[ $device != cpu ]] && "$python" -c 'import jax, optax, safetensors, torch' 2>/dev/null; then
    (cd "$here/scripts" && "$python" -m peers.gpu_steps "$here/zpolicy" "$device")
else
    echo "Whole steps are not timed, which takes a GPU, and jax, optax, safetensors and torch in $python."
fi
# PyTorch brings its own CUDA libraries.
export LD_LIBRARY_PATH=$python_libraries
if "$python" -c 'import sys, torch; sys.exit(sys.argv[1] != "cpu" and not torch.cuda.is_available())' \
    "$device" 2>/dev/null; then
    "$python" "$here/time_pytorch.py" "$device" "$work/timings.json"
else
    echo "$table"
    echo "PyTorch is skipped: $python has no torch for $device. Set PYTHON to an interpreter that has."
fi
echo "== Every check passed on $device"
