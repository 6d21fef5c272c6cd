#!/usr/bin/env bash
# Installs the Debian package of a program's name, unless the program is there.
set -euo pipefail
if ! command -v "$1" >/dev/null; then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -qq
    $as_root apt-get install -qq --no-install-recommends "$1" >/dev/null
fi
