#!/usr/bin/env bash
# Usage: every_method.sh PROGRAM [cuda:N|cpu]
# Takes three updates with each learner, decoder, encoder and memory, on the device and on the CPU, from the same seed.
# Every tensor of their checkpoints must agree. PYTHON may name the interpreter that compares them.
set -euo pipefail
program=$1
device=${2:-cuda:0}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# A GPU replays graphs from about the ninth step on. Over many more, or at the usual rates, Adam blows rounding errors up.
brief=(skills.steps=20 skills.prior_steps=15 skills.scripted=8 learner.batch=8 train.episodes=24 eval.episodes=2
    train.validation_episodes=2 train.pictures=false train.score_on_exact=false
    learner.gradient_steps=4 learner.replay_ratio=0.15 skills.learning_rate=0.0003 learner.learning_rate=0.0001
    learner.critic_learning_rate=0.0002)

# names KEY: the program lists them when it refuses one.
names() {
    ("$program" config "$1=?" 2>&1 || true) | grep -oP 'must be one of \K.*?(?=, (not|or) )' | tr -d ,
}

quietly() {
    "$program" "$@" --threads 1 >"$own/log" 2>&1 || { cat "$own/log" && exit 1; }
}

# train_both TASK SETTINGS...
train_both() {
    quietly train "$1" "${brief[@]}" "${@:2}" --device "$device" --out "$own/there"
    quietly train "$1" "${brief[@]}" "${@:2}" --device cpu --out "$own/here"
}

compare() {
    "${PYTHON:-python3}" "$(dirname "$0")/compare_updates.py" "$own/here" "$own/there"
}

tensors() {
    train_both "$@"
    compare
}

pretraining() {
    local place steps
    for place in "there $device" "here cpu"; do
        mkdir -p "$own/${place% *}/checkpoints"
        for steps in 0 3; do
            quietly skills pretrain "$@" skills.steps=$steps --device "${place#* }" \
                --out "$own/${place% *}/checkpoints/$steps.safetensors"
        done
    done
    compare
}

# first_norm RUN
first_norm() {
    awk -F, 'NR == 1 { for (i = 1; i <= NF; i++) if ($i == "gradient_norm") column = i } NR == 3 { print $column }' \
        "$own/$1/metrics.csv"
}

norms() {
    local there here
    train_both "$@"
    there=$(first_norm there)
    here=$(first_norm here)
    echo "the first gradient's norm is $there on $device and $here on cpu"
    awk "BEGIN { exit !($here > 0 && $there <= 10 * $here && $here <= 10 * $there) }" ||
        { echo "error: they differ by more than a factor of 10" && exit 1; }
}

# check COMPARISON ARGUMENTS...: each core takes one at a time, and one that fails does not stop the others.
check() {
    local own
    own=$(mktemp -d -p "$work")
    while (($(jobs -r | wc -l) >= $(nproc))); do wait -n || true; done
    {
        ("$@" && touch "$own/passed") >"$own/said" 2>&1 || true
        echo "${*:2}: $(<"$own/said")"
    } &
}

learners=$(names learner.name)
decoders=$(names skills.decoder)
seeing=(sawyer-lift-pixels task.image_size=32 task.horizon=20 learner.batch=2 train.episodes=6)
check tensors "${seeing[@]}" skills.encoder=keypoints skills.encoder_steps=12
check tensors "${seeing[@]}" skills.encoder=none policy.encoder=impala policy.auxiliary=inverse
check tensors baxter-reach learner.name=sac policy.memory=4 policy.variable_nseg=true
check tensors baxter-reach learner.name=ppo task.set=baxter-lift task.horizon=20
check tensors baxter-reach learner.name=ppo policy.residual=0.1
# The distance network takes many steps at a rate of its own, so even two CPU runs a rounding error apart differ.
check norms baxter-reach learner.name=ppo learner.curiosity=0.1
for learner in $learners; do
    case $learner in
    # Which episodes reach an asynchronous learner first is a race.
    appo | a3c) check norms baxter-reach "learner.name=$learner" ;;
    iql) check tensors baxter-reach learner.name=iql learner.offline_steps=12 train.episodes=8 ;;
    *) check tensors baxter-reach "learner.name=$learner" ;;
    esac
done
for decoder in $decoders; do
    case $decoder in
    # The reach has no object, and play no goal.
    events) check pretraining task.name=baxter-play skills.decoder=events skills.scripted=16 ;;
    *) check tensors baxter-reach learner.name=ppo "skills.decoder=$decoder" ;;
    esac
done
wait
for own in "$work"/*; do
    [[ -e $own/passed ]] || { echo "error: not every method agrees on $device and cpu" >&2 && exit 1; }
done
