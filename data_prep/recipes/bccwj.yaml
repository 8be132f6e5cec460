title: BCCWJ 1.1, Japanese
licence: by contract with NINJAL
credit: Maekawa et al. 2014
source: the National Institute for Japanese Language and Linguistics
note: The recipe takes a file per split, and does not split the original documents.
folder: bccwj
files:
  train.txt: {split: train}
  dev.txt: {split: dev}
  test.txt: {split: test}
run:
  encoder: google-bert/bert-base-multilingual-cased
  unit: char
  tasks:
    ws:
      kind: ws
      train: train.txt
      dev: dev.txt
      test: test.txt
