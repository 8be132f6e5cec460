title: UD GSDSimp with Universal NER, simplified Chinese
optional: [pos]
run:
  encoder: google-bert/bert-base-chinese
  unit: char
  tasks:
    ws: &words
      kind: ws
      train: ../uner_zh_gsdsimp/zh_gsdsimp-ud-train.iob2
      dev: ../uner_zh_gsdsimp/zh_gsdsimp-ud-dev.iob2
      test: ../uner_zh_gsdsimp/zh_gsdsimp-ud-test.iob2
    pos:
      kind: pos
      train: ../ud_zh_gsdsimp/zh_gsdsimp-ud-train.conllu
      dev: ../ud_zh_gsdsimp/zh_gsdsimp-ud-dev.conllu
      test: ../ud_zh_gsdsimp/zh_gsdsimp-ud-test.conllu
    ner: {<<: *words, kind: ner, column: 3}
