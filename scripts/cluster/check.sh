#!/usr/bin/env bash
# Checks zpolicy under real Open MPI and a real single-node SLURM, which it installs from Debian if
# they are missing. SLURM runs from a temporary folder, on the loopback, and is stopped afterwards.
# Usage, as root or with sudo: scripts/cluster/check.sh [mpi] [slurm]    (after scripts/test; default both)
set -euo pipefail
cd "$(dirname "$0")/../.."
parts=${*:-mpi slurm}
as_root=$([ "$(id -u)" = 0 ] || echo sudo)
work=$(mktemp -d)
daemons=()

finish() {
    local status=$?
    if [ ${#daemons[@]} -gt 0 ]; then
        scancel --user="$(id -un)" || true
        kill "${daemons[@]}" || true
        wait
        [ $status = 0 ] || tail -n 20 "$work"/*.log
    fi
    rm -rf "$work"
}
trap finish EXIT

free_port() {
    python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

start_slurm() {
    local host user
    host=$(hostname -s) user=$(id -un)
    chmod 755 "$work"
    mkdir "$work"/{state,spool}
    export SLURM_CONF=$work/slurm.conf
    # The short life of credentials is also how long a requeued job is held back.
    cat >"$SLURM_CONF" <<CONF
ClusterName=check
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$(free_port)
SlurmdPort=$(free_port)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$user
SlurmdUser=$user
AuthInfo=socket=$work/munge.socket,cred_expire=5
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=ALL Default=YES
CONF
    (umask 077 && head -c 128 /dev/urandom >"$work/munge.key")
    /usr/sbin/munged --foreground --force --key-file="$work/munge.key" --socket="$work/munge.socket" \
        --pid-file="$work/munged.pid" --seed-file="$work/munge.seed" 2>"$work/munged.log" &
    daemons+=($!)
    until [ -S "$work/munge.socket" ]; do kill -0 $! && sleep 0.1; done
    for daemon in slurmctld slurmd; do
        /usr/sbin/$daemon -D >"$work/$daemon.log" 2>&1 &
        daemons+=($!)
    done
    for _ in $(seq 60); do
        [ "$(sinfo --noheader --format=%T 2>/dev/null)" = idle ] && return
        sleep 0.5
    done
    echo "SLURM did not start" >&2
    return 1
}

if [[ $parts == *mpi* ]]; then
    scripts/checks/install_from_debian.sh openmpi-bin libopenmpi-dev libclang-dev
    cargo build --release --locked --features mpi --bin zpolicy
    .venv/bin/pytest --quiet -s scripts/cluster/test_mpi.py
fi
if [[ $parts == *slurm* ]]; then
    scripts/checks/install_from_debian.sh slurmctld slurmd slurm-client munge
    start_slurm
    .venv/bin/pytest --quiet scripts/cluster/test_slurm.py
fi
