title: Chinese Resume NER
licence: none stated
credit: Zhang and Yang 2018
source: github.com/jiesutd/LatticeLSTM
folder: resume
files:
  train.char.bmes:
    sha256: 93b9bb0be5dd4730121587f9dc1378de3fbbe55cba1c575edec271f822c27be7
  dev.char.bmes:
    sha256: 1b0d67153e6e8543e9444936ed1b107bd843078c282533898085e1a9aa293952
  test.char.bmes:
    sha256: c4a9f42622819a4b59f66e184d446ebfa89b2f1dbba06e11d70675e59fe7e79b
run:
  encoder: google-bert/bert-base-chinese
  unit: char
  tasks:
    ner:
      kind: ner
      train: train.char.bmes
      dev: dev.char.bmes
      test: test.char.bmes
