#!/usr/bin/env bash
# Usage: every_method.sh PROGRAM [cuda:N|cpu]
# Takes three updates with each learner and each decoder, on the device and on the CPU, from the same seed.
# Every tensor of their checkpoints must agree. PYTHON may name the interpreter that compares them.
set -euo pipefail
program=$1
device=${2:-cuda:0}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
brief=(baxter-reach skills.steps=10 skills.prior_steps=5 skills.scripted=8 learner.batch=8 train.episodes=24 eval.episodes=2
    train.validation_episodes=2 train.pictures=false train.score_on_exact=false)

# names KEY: the program lists them when it refuses one.
names() {
    ("$program" config "$1=?" 2>&1 || true) | grep -oP 'must be one of \K.*(?=, not)' | tr -d ,
}

# train_both SETTINGS...
train_both() {
    local place
    echo "$*"
    rm -rf "$work/there" "$work/here"
    for place in "there $device" "here cpu"; do
        "$program" train "${brief[@]}" "$@" --device "${place#* }" --out "$work/${place% *}" >"$work/log" 2>&1 ||
            { cat "$work/log" >&2 && exit 1; }
    done
}

compare_tensors() {
    train_both "$@"
    "${PYTHON:-python3}" "$(dirname "$0")/compare_updates.py" "$work/here" "$work/there"
}

# The reach has no object, and play no goal, so only the pretraining of skills between events is compared.
compare_events() {
    local place steps
    echo skills.decoder=events
    rm -rf "$work/there" "$work/here"
    for place in "there $device" "here cpu"; do
        mkdir -p "$work/${place% *}/checkpoints"
        for steps in 0 3; do
            "$program" skills pretrain task.name=baxter-play skills.decoder=events skills.scripted=16 skills.steps=$steps \
                --device "${place#* }" --out "$work/${place% *}/checkpoints/$steps.safetensors" >"$work/log" 2>&1 ||
                { cat "$work/log" >&2 && exit 1; }
        done
    done
    "${PYTHON:-python3}" "$(dirname "$0")/compare_updates.py" "$work/here" "$work/there"
}

# first_norm RUN
first_norm() {
    awk -F, 'NR == 1 { for (i = 1; i <= NF; i++) if ($i == "gradient_norm") column = i } NR == 3 { print $column }' \
        "$work/$1/metrics.csv"
}

compare_norms() {
    local there here
    train_both "$@"
    there=$(first_norm there)
    here=$(first_norm here)
    echo "the first gradient's norm is $there on $device and $here on cpu"
    awk "BEGIN { exit !($here > 0 && $there <= 10 * $here && $here <= 10 * $there) }" ||
        { echo "error: they differ by more than a factor of 10" >&2 && exit 1; }
}

learners=$(names learner.name)
decoders=$(names skills.decoder)
for learner in $learners; do
    case $learner in
    # Which episodes reach an asynchronous learner first is a race.
    appo | a3c) compare_norms "learner.name=$learner" ;;
    iql) compare_tensors learner.name=iql learner.offline_steps=96 train.episodes=8 ;;
    *) compare_tensors "learner.name=$learner" ;;
    esac
done
for decoder in $decoders; do
    case $decoder in
    events) compare_events ;;
    *) compare_tensors learner.name=ppo "skills.decoder=$decoder" ;;
    esac
done
