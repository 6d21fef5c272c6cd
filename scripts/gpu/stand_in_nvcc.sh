#!/usr/bin/env bash
# Takes nvcc's place where there is no toolkit: it writes an empty file for each output that candle's
# build asks for. Nothing built with it can run on a GPU.
set -euo pipefail
source_file=${*: -1}
while (($#)); do
    case $1 in
        -o) : >"$2" ;;
        --output-directory) : >"$2/$(basename "$source_file" .cu).ptx" ;;
    esac
    shift
done
