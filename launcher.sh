#!/usr/bin/env bash
# ./launcher.sh [DEEPSPEED_FLAG… --] [ARG…]   train; ARGs are those of `slgan train`
# ./launcher.sh test [PYTEST_ARG…]            run the tests
# Either sets up .venv first, from the Python in .python-version. PYTHON names another, 3.12 or later.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)
venv=$root/.venv
version=$(<"$root/.python-version")

fail() { echo "Error: $1" >&2 && exit 2; }
version_of() { "$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null; }

# Each candidate is run, since pyenv keeps a shim for every version, and most of them fail.
find_python() {
    local candidate
    [[ -n ${PYTHON-} ]] || local -x PYENV_VERSION=$version
    while read -r candidate; do
        if [[ $(version_of "$candidate") == "$version" ]]; then
            # Its real path, since the candidate may lie in the .venv that is about to go.
            "$candidate" -c 'import os, sys; print(os.path.realpath(sys.executable))'
            return
        fi
    done < <(
        echo "${PYTHON-}"
        type -ap "python$version" python3 || true
        uv python find --system "$version" 2>/dev/null
    )
    fail "Python $version is needed. Run \`uv python install $version\` or \`pyenv install $version\`, or set PYTHON to 3.12 or later."
}

if [[ -n ${PYTHON-} ]]; then
    version=$(version_of "$PYTHON") || fail "PYTHON=$PYTHON does not run."
    [[ $version == 3.* && ${version#3.} -ge 12 ]] || fail "PYTHON=$PYTHON is Python $version, and 3.12 or later is needed."
fi
# pip's answer shows that .venv runs, that it has not been moved or copied, and which Python made it.
if [[ $("$venv/bin/pip" --version 2>/dev/null) != *" from $venv/"*"(python $version)" ]]; then
    python=$(find_python)
    echo "Making $venv afresh, with Python $version ($python)" >&2
    rm -rf "$venv"
    "$python" -m venv "$venv"
fi
wanted=$(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)
if [[ ! -f $venv/installed || $(<"$venv/installed") != "$wanted" ]]; then
    echo "Installing the libraries. The first time, that takes some minutes and up to 7 GB." >&2
    torch=$(grep '^torch==' "$root/constraints.txt")
    # With a GPU, ask for exactly this version: == would also accept its +cpu build.
    if nvidia-smi --list-gpus >/dev/null 2>&1; then torch=${torch/==/===}; fi
    # Few of the modules are ever imported, so Python compiles them as it goes, where it may keep the result.
    compile=--no-compile
    if [[ -n ${PYTHONDONTWRITEBYTECODE-} ]]; then compile=--compile; fi
    "$venv/bin/pip" install "$compile" --constraint "$root/constraints.txt" "$torch" --editable "${root}[dev]" >&2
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
exec python -P -m slgan_mt.training.distributed.supervision \
    deepspeed "${flags[@]}" "$root/slgan_mt/train.py" --ds_config "$root/ds_configs/zero2.json" "$@"
