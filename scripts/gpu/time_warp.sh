#!/usr/bin/env bash
# Usage: time_warp.sh PROGRAM DEVICE WORLDS...
# Times the second update of PPO on Kitchen, on MuJoCo Warp and on native MuJoCo. DEVICE runs the networks,
# and ZPOLICY_PYTHON must have mujoco-warp. The skills are of random motions, so it needs no data.
set -euo pipefail
program=$1 device=$2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# speed SIMULATOR WORLDS
speed() {
    "$program" train kitchen recipe=kitchen-ppo skills.scripted=8 skills.steps=200 skills.prior_steps=50 \
        task.horizon=50 "task.simulator=$1" "task.worlds=$2" "train.episodes=$((3 * $2))" eval.episodes=1 \
        train.validation_episodes=1 train.pictures=false train.score_on_exact=false \
        --device "$device" --out "$work/$1-$2" --json >/dev/null
    awk -F, -v worlds="$2" '
        NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i; next }
        $at["episodes"] == 2 * worlds { printf "%.0f", ($at["env_steps"] - steps) / ($at["seconds"] - seconds) }
        { steps = $at["env_steps"]; seconds = $at["seconds"] }' "$work/$1-$2/metrics.csv"
}

echo "| worlds | MuJoCo Warp, steps/s | native MuJoCo, steps/s |"
echo "| ---: | ---: | ---: |"
for worlds in "${@:3}"; do
    warp=$(speed warp "$worlds")
    native=$(speed mujoco "$worlds")
    echo "| $worlds | $warp | $native |"
done
