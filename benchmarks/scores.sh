#!/usr/bin/env bash
# benchmarks/scores.sh NAME [OPTION | KEY=VALUE]...: the runs behind docs/results.md, after `slgan prepare`.
set -euo pipefail
name=${1:?Name a corpus that slgan prepare has set up, or ws or pos for that task of ud_zh_gsd alone.}
shift

corpus=(--config "corpora/$name/$name.yaml")
case $name in
weibo) exec slgan compare "${corpus[@]}" train.epochs=3 --seeds 3 "$@" ;;
resume) exec slgan train "${corpus[@]}" train.epochs=3 "$@" ;;
ws | pos)
  task=("tasks.$name.kind=$name")
  for split in train dev test; do task+=("tasks.$name.$split=corpora/ud_zh_gsd/zh-ud-$split.conllu"); done
  exec slgan train "${task[@]}" "output=runs/ud_zh_gsd-$name" train.epochs=1 "$@"
  ;;
*) exec slgan train "${corpus[@]}" train.epochs=1 "$@" ;;
esac
