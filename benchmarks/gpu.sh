#!/usr/bin/env bash
# benchmarks/gpu.sh [LOG_FOLDER]   in under eight minutes: the GPU tests, the sample, and the training and tagging ratios
# It uses the python3 on PATH, which needs the project's libraries, and no network.
# ENCODER and CORPORA name folders. Without them it times random weights of bert-base's size on the sample's text.
set -uo pipefail
logs=$(realpath -m "${1:-$(dirname "$0")/../runs/gpu}")
scratch=$(mktemp -d) && mkdir -p "$logs" || exit 2
trap 'rm -rf "$scratch"' EXIT
# timeout puts a part in a process group of its own, which the terminal's Ctrl-C does not reach.
trap 'kill $(jobs -p) 2>/dev/null; wait; exit 130' INT TERM

encoder=$scratch/encoder given=() training=(quick_sample-64) text=$scratch/text.conll
if [[ -d ${ENCODER-} ]]; then
    encoder=$(realpath "$ENCODER") given=(--encoder "$encoder")
else
    echo "ENCODER names no folder, so the weights are random and the sample's scores mean little."
fi
if [[ -d ${CORPORA-} ]]; then
    training=(quick_mix-64 --corpora "$(realpath "$CORPORA")") text=$(realpath "$CORPORA")/ud_zh_gsd/zh-ud-train.conllu
else
    echo "CORPORA names no folder, so the text is the sample's."
fi
cd "$(dirname "$0")/.." || exit 2
export PYTHONPATH=$PWD${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1
declare -A jobs limits outcomes
failed=0

begin() { # NAME SECONDS COMMAND…
    echo "== $1, for at most $2 s"
    timeout --kill-after=4 "${@:2}" >"$logs/$1.log" 2>&1 &
    jobs[$1]=$! limits[$1]=$2
}

end() { # NAME
    wait "${jobs[$1]}"
    local status=$?
    case $status in
        0) outcomes[$1]=passed ;;
        124 | 137) outcomes[$1]="FAILED: killed, or over its ${limits[$1]} s" failed=1 ;;
        *) outcomes[$1]="FAILED with status $status" failed=1 ;;
    esac
    tail -n 40 "$logs/$1.log"
    echo "== $1 ${outcomes[$1]}, $SECONDS s after the start"
}

part() { begin "$@" && end "$1"; }

# The tests run beside the parts that time nothing. Their files are named, since others import what a GPU image lacks.
mapfile -t test_files < <(grep -rl --include="*.py" mark.gpu tests)
begin tests 190 python3 -m pytest "${test_files[@]}" -m gpu -n 4 --dist load -q --tb=short
part inputs 60 python3 -m benchmarks.stand_ins "$scratch" "${given[@]}"
part sample 130 python3 -m slgan_mt.train "encoder=$encoder" "output=$scratch/sample"
end tests
part training 165 python3 -m benchmarks "${training[@]}" --encoder "$encoder"
model=$scratch/sample
[[ ${outcomes[sample]} == passed ]] || model=$scratch/untrained
part tagging 100 python3 -m benchmarks.tagging "$model" "$text" --encoder "$encoder" --quick --sentences "${SENTENCES:-3000}"

printf '\n== Summary, after %s s. The whole logs are in %s\n' "$SECONDS" "$logs"
for name in training tagging; do
    grep -E '^\||, torch [0-9]|which is slower' "$logs/$name.log"
    echo
done
for name in tests inputs sample training tagging; do
    echo "$name: ${outcomes[$name]}"
done
exit "$failed"
