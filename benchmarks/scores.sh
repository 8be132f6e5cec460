#!/usr/bin/env bash
# benchmarks/scores.sh CORPUS|joint [OPTION | KEY=VALUE]...: the runs behind docs/results.md, after `slgan prepare`.
set -euo pipefail
name=${1:?Name a corpus that slgan prepare has set up, or joint.}
shift

treebank_task() {
  echo -n "tasks.$1.kind=$1"
  for split in train dev test; do
    echo -n " tasks.$1.$split=corpora/ud_zh_gsd/zh-ud-$split.conllu"
  done
}

run=(--config "corpora/$name/$name.yaml" train.epochs=3)
case $name in
weibo) slgan compare "${run[@]}" --seeds 3 "$@" ;;
resume | ud_zh_gsd) slgan compare "${run[@]}" --seeds 3 --variant 'SLGAN, aligned' "$@" ;;
joint)
  for pair in ws:pos pos:ws; do
    read -ra alone <<<"$(treebank_task "${pair%:*}")"
    slgan compare "${alone[@]}" train.epochs=3 "output=runs/joint-${pair%:*}" --seeds 3 \
      --variant alone --variant "joint: $(treebank_task "${pair#*:}")" "$@"
  done
  ;;
*) slgan train "${run[@]}" "$@" ;;
esac
