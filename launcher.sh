#!/usr/bin/env bash
# ./launcher.sh [DEEPSPEED_FLAG… --] [ARG…]   train; ARGs are those of `slgan train`
# ./launcher.sh test [PYTEST_ARG…]            run the tests
# Either sets up .venv first. PYTHON names the interpreter to build it from.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
venv=$root/.venv

wanted=$(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)
if [[ ! -f $venv/installed || $(<"$venv/installed") != "$wanted" ]]; then
    echo "Setting up $venv" >&2
    "${PYTHON:-python3}" -m venv "$venv"
    torch=$(grep '^torch==' "$root/constraints.txt")
    # With a GPU, ask for exactly this version: == would also accept its +cpu build.
    if nvidia-smi --list-gpus >/dev/null 2>&1; then torch=${torch/==/===}; fi
    "$venv/bin/python" -m pip install --quiet --constraint "$root/constraints.txt" "$torch" --editable "${root}[dev]"
    echo "$wanted" >"$venv/installed"
fi
export PATH=$venv/bin:$PATH

if [[ ${1-} == test ]]; then
    cd "$root"
    exec pytest "${@:2}"
fi

flags=(--quiet)
for ((index = 1; index <= $#; index++)); do
    if [[ ${!index} == -- ]]; then
        flags+=("${@:1:index-1}")
        shift "$index"
        break
    fi
done
exec deepspeed "${flags[@]}" "$root/slgan_mt/train.py" --ds_config "$root/ds_configs/zero2.json" "$@"
