#!/usr/bin/env bash
# Regenerates sim/src/mujoco/bindings.rs. Needs bindgen-cli, libclang and `pip install mujoco==3.17.0`.
# Only the fields and constants that the code names are kept, so run it again after naming another.
set -euo pipefail
cd "$(dirname "$0")/../.."
include=$(python3 -c 'import mujoco, os; print(os.path.dirname(mujoco.__file__))')/include
functions='mj_(versionString|parseXMLString|compile|deleteSpec|deleteModel|makeData|deleteData|resetData)'
functions+='|mj_(id2name|step|step1|step2|kinematics|comPos|stateSize|getState|setState|jac|camlight)'
functions+='|mj_(parseXML|saveXMLString|defaultVFS|mountVFS|deleteVFS|mulM|resetDataKeyframe)'
functions+='|mj_(setConst|forwardSkip|objectVelocity)'
functions+='|mjs_getError|mju_setLogHandler'
bindgen "$include/mujoco/mujoco.h" \
    --raw-line '// From the headers of MuJoCo (Apache-2.0, DeepMind Technologies), by scripts/generate/generate_bindings.sh.' \
    --raw-line '// Unused fields and constants are left out. To get one, name it in this folder and run the script again.' \
    --merge-extern-blocks --override-abi '.*=C-unwind' \
    --allowlist-function "$functions" --allowlist-type 'mjt(Obj|Joint|State|Warning|LogLevel|Integrator|Trn|Dyn|Gain|Bias|Geom|Texture|TextureRole|Projection|Stage|Eq)' \
    --opaque-type 'mj(Spec|VFS|Visual)_?' --no-prepend-enum-name \
    --no-layout-tests --no-doc-comments --no-derive-debug --rust-target 1.85 --rust-edition 2024 \
    -- -I "$include" | python3 scripts/generate/prune_bindings.py >sim/src/mujoco/bindings.rs
