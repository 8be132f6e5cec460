# Words and parts of speech from UD Chinese GSD v1.4, entities from Universal NER, in one epoch.
# `slgan prepare gsd` gets the files.
encoder: google-bert/bert-base-chinese
unit: char
tasks:
  ws:
    kind: ws
    train: ../corpora/ud_zh_gsd/zh-ud-train.conllu
    dev: ../corpora/ud_zh_gsd/zh-ud-dev.conllu
    test: ../corpora/ud_zh_gsd/zh-ud-test.conllu
  pos:
    kind: pos
    train: ../corpora/ud_zh_gsd/zh-ud-train.conllu
    dev: ../corpora/ud_zh_gsd/zh-ud-dev.conllu
    test: ../corpora/ud_zh_gsd/zh-ud-test.conllu
  ner:
    kind: ner
    train: ../corpora/uner_zh_gsd/zh_gsd-ud-train.iob2
    dev: ../corpora/uner_zh_gsd/zh_gsd-ud-dev.iob2
    test: ../corpora/uner_zh_gsd/zh_gsd-ud-test.iob2
train: {epochs: 1}
