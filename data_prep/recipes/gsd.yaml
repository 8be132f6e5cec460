title: UD1 with Universal NER, traditional Chinese
run:
  encoder: google-bert/bert-base-chinese
  unit: char
  tasks:
    ws: &treebank
      kind: ws
      train: ../ud_zh_gsd/zh-ud-train.conllu
      dev: ../ud_zh_gsd/zh-ud-dev.conllu
      test: ../ud_zh_gsd/zh-ud-test.conllu
    pos: {<<: *treebank, kind: pos}
    ner:
      kind: ner
      column: 3
      train: ../uner_zh_gsd/zh_gsd-ud-train.iob2
      dev: ../uner_zh_gsd/zh_gsd-ud-dev.iob2
      test: ../uner_zh_gsd/zh_gsd-ud-test.iob2
