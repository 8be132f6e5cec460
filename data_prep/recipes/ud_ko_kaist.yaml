title: UD Korean Kaist
licence: CC BY-SA 4.0
credit: Choi et al. 1994; Chun et al. 2018
source: github.com/UniversalDependencies/UD_Korean-Kaist
paper_task: ws
files:
  ko_kaist-ud-train.conllu: {}
  ko_kaist-ud-dev.conllu: {}
  ko_kaist-ud-test.conllu: {}
run:
  encoder: google-bert/bert-base-multilingual-cased
  unit: char
  tasks:
    ws: &treebank
      kind: ws
      train: ko_kaist-ud-train.conllu
      dev: ko_kaist-ud-dev.conllu
      test: ko_kaist-ud-test.conllu
    pos: {<<: *treebank, kind: pos}
