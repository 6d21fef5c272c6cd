#!/usr/bin/env bash
# Usage: every_method.sh PROGRAM [cuda:N|cpu]
# Takes one update with each learner and each decoder, on the device and on the CPU, from the same seed.
# The gradients' norms must agree, which they do only if pretraining, acting and learning all did.
set -euo pipefail
program=$1
device=${2:-cuda:0}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
brief=(baxter-reach skills.steps=10 skills.prior_steps=5 skills.scripted=8 train.episodes=1 eval.episodes=2
    train.validation_episodes=2 train.pictures=false train.score_on_exact=false)

# names KEY: the program lists them when it refuses one.
names() {
    ("$program" config "$1=?" 2>&1 || true) | grep -oP 'must be one of \K.*(?=, not)' | tr -d ,
}

# first_norm DEVICE SETTINGS...
first_norm() {
    rm -rf "$work/run"
    "$program" train "${brief[@]}" "${@:2}" --device "$1" --out "$work/run" >"$work/log" 2>&1 ||
        { cat "$work/log" >&2 && exit 1; }
    awk -F, 'NR == 1 { for (i = 1; i <= NF; i++) if ($i == "gradient_norm") column = i } NR == 3 { print $column }' \
        "$work/run/metrics.csv"
}

# compare TOLERANCE SETTINGS...
compare() {
    local there on_cpu
    there=$(first_norm "$device" "${@:2}")
    on_cpu=$(first_norm cpu "${@:2}")
    echo "${*:2}: the gradient's norm is $there on $device and $on_cpu on cpu"
    awk "BEGIN { exit !($on_cpu > 0 && $there <= $1 * $on_cpu && $on_cpu <= $1 * $there) }" ||
        { echo "error: they differ by more than a factor of $1" >&2 && exit 1; }
}

learners=$(names learner.name)
decoders=$(names skills.decoder)
for learner in $learners; do
    case $learner in
    # Which episodes reach an asynchronous learner first is a race.
    appo | a3c) compare 10 "learner.name=$learner" ;;
    *) compare 1.05 "learner.name=$learner" ;;
    esac
done
for decoder in $decoders; do
    compare 1.05 learner.name=ppo "skills.decoder=$decoder"
done
