title: Penn Chinese Treebank 5
licence: LDC user agreement
credit: Xue et al. 2005
source: the Linguistic Data Consortium, LDC2005T01
note: The recipe takes a file per split, and does not split the original documents.
folder: ctb.?5
files:
  train.txt: {split: train}
  dev.txt: {split: dev}
  test.txt: {split: test}
run:
  encoder: google-bert/bert-base-chinese
  unit: char
  tasks:
    pos:
      kind: pos
      train: train.txt
      dev: dev.txt
      test: test.txt
