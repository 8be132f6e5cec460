#!/usr/bin/env bash
# benchmarks/documents.sh NAME…   train a small model, and score it on sentences and on documents
# NAME is conll2003, wnut17, ewt, vietnamese, chinese or new_label. The corpora lie in corpora/.
set -euo pipefail
out=${OUT:-runs/documents}
mkdir -p "$out"
small=(encoder=sentence-transformers/all-MiniLM-L6-v2 gan.enabled=false train.lr=2e-4)
scores() { python -m benchmarks.documents scores "$@"; }
# The sentences of a file from the first to the last given, counted from 1.
part() { awk -v RS= -v ORS='\n\n' "NR >= $2 && NR <= $3" "$1"; }
# A column file in which only the entities that match keep their tags.
only() { awk "NF && \$NF !~ /$2/ { \$NF = \"O\" } 1" "$1"; }
by_label() { slgan evaluate "$1" "$2" --json | python -c "import json, sys; print({k: round(100 * v['f1'], 2) for k, v in json.load(sys.stdin)['labels'].items()})"; }

for name; do
    echo "== $name"
    run=$out/$name
    case $name in
    conll2003)
        data=corpora/conll2003/eng
        slgan train "${small[@]}" train.epochs=1 output="$run" tasks.ner.kind=ner tasks.ner.train=$data.train tasks.ner.dev=$data.testa
        scores "$run" $data.testb ner ;;
    wnut17)
        data=corpora/wnut17
        slgan train "${small[@]}" train.epochs=3 output="$run" tasks.ner.kind=ner tasks.ner.train=$data/wnut17train.conll tasks.ner.dev=$data/emerging.dev.conll
        scores "$run" $data/emerging.test.annotated ner ;;
    ewt) # Every fifth document of the treebank's dev file is held out.
        awk -v RS= -v ORS='\n\n' -v out="$out" '/# newdoc/ { n++ } { print > (out "/ewt." (n % 5 ? "train" : "test") ".conllu") }' corpora/ud_en_ewt/en_ewt-ud-dev.conllu
        slgan train "${small[@]}" train.epochs=4 output="$run" tasks.pos.kind=pos tasks.pos.train="$out/ewt.train.conllu"
        scores "$run" "$out/ewt.test.conllu" pos ;;
    vietnamese)
        data=corpora/ud_vi_vtb/vi_vtb-ud
        slgan train gan.enabled=false train.epochs=3 train.lr=1e-4 output="$run" tasks.ws.kind=ws tasks.ws.train=$data-train.conllu
        scores "$run" $data-dev.conllu ws ;;
    chinese)
        part corpora/ud_zh_gsd/zh-ud-train.conllu 1 800 >"$out/gsd.conllu"
        slgan train gan.enabled=false train.epochs=1 train.lr=1e-4 output="$run" tasks.ws.kind=ws tasks.ws.train="$out/gsd.conllu"
        part corpora/uner_zh_gsd/zh_gsd-ud-dev.iob2 1 200 >"$out/wide.iob2"
        sed 's/，/,/g; s/。/./g; s/（/(/g; s/）/)/g; s/：/:/g; s/；/;/g; s/！/!/g; s/？/?/g' "$out/wide.iob2" >"$out/narrow.iob2"
        scores "$run" "$out/wide.iob2" ws
        echo "with ASCII punctuation, as in training"
        scores "$run" "$out/narrow.iob2" ws ;;
    new_label) # Train without MISC, then add it from 500 other sentences that label nothing else.
        data=corpora/conll2003/eng
        only <(part $data.train 1 8000) 'PER|LOC|ORG' >"$out/old.conll"
        only <(part $data.train 8001 8534) MISC >"$out/new.conll"
        slgan train "${small[@]}" train.epochs=1 train.dev_share=0.02 output="$run-before" tasks.ner.kind=ner tasks.ner.train="$out/old.conll"
        slgan train start_from="$run-before" output="$run" tasks.ner.kind=ner tasks.ner.train="$out/new.conll"
        for model in "$run-before" "$run"; do by_label "$model" $data.testb; done ;;
    esac
done
