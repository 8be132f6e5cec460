#!/usr/bin/env bash
# benchmarks/students.sh NAME [KEY=VALUE]…   train a teacher, unless it is there, and distil it with these settings
# NAME is gsd, pku or conll2003. The corpora lie in corpora/, and STUDENT names the student's folder.
set -euo pipefail
out=${OUT:-runs/students}
teacher=${TEACHER:-$out/$1-teacher}
distil=(slgan distill "$teacher" --output "$out/${STUDENT:-$1}")
teach() { [[ -f $teacher/metrics.json ]] || slgan train output="$teacher" "$@"; }
mkdir -p "$out"

case $1 in
gsd)
    teach --config data_prep/gsd.yaml
    "${distil[@]}" "${@:2}" --text corpora/unlabelled/wikipedia_zh_hant.txt ;;
pku) # The teacher learns from every fourth line of the corpus, and the student from all of them.
    iconv -f gbk -t utf-8 corpora/pd199801/199801.txt >"$out/whole.txt"
    awk 'NF > 1 && ++n % 4 == 0' "$out/whole.txt" >"$out/quarter.txt"
    teach tasks.ws.kind=ws tasks.ws.train="$out/quarter.txt" train.epochs=1 train.dev_share=0.02 \
        tasks.ws.test.pku=corpora/pku/pku_test_gold.utf8 tasks.ws.test.dm=corpora/dm/dm_test_gold.txt
    "${distil[@]}" tasks.ws.train="$out/whole.txt" "${@:2}" --text corpora/unlabelled/dm.txt ;;
conll2003)
    data=corpora/conll2003/eng
    teach encoder=sentence-transformers/all-MiniLM-L6-v2 gan.enabled=false train.lr=2e-4 train.epochs=1 \
        tasks.ner.kind=ner tasks.ner.train=$data.train tasks.ner.dev=$data.testa
    "${distil[@]}" tasks.ner.test=$data.testb "${@:2}" ;;
esac
