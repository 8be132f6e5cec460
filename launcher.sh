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
# DeepSpeed's top process would die of a signal and leave the ranks behind, so it ignores them, and they go to its child.
(
    trap '' INT TERM
    exec deepspeed "${flags[@]}" "$root/slgan_mt/train.py" --ds_config "$root/ds_configs/zero2.json" "$@"
) &
top=$!
status=0 stopped=0
trap 'stopped=130' INT
trap 'stopped=143' TERM
wait "$top" || status=$?
while ((stopped)) && kill -0 "$top" 2>/dev/null; do
    if pgrep -P "$(pgrep -d, -P "$top")" >/dev/null 2>&1; then # until it has started the ranks, the child ignores them too
        sleep 1 || true
        kill -TERM "$top" 2>/dev/null || true # it heeds this only where it has other nodes to tell
        pkill -TERM -P "$top" || true
        wait "$top" || true
    else
        sleep 1 || true
    fi
done
if ((status == 247)); then
    echo "Error: a rank was killed. If for lack of memory, lower train.micro_batch_tokens and run this again." >&2
fi
exit $((stopped ? stopped : status))
