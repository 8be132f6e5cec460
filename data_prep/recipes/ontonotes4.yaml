title: OntoNotes 4.0, Chinese
licence: LDC user agreement
credit: Pradhan et al. 2011
source: the Linguistic Data Consortium, LDC2011T03
note: The recipe takes a file per split, and does not split the original documents.
folder: onto.?(notes?)?.?4
files:
  train.txt: {split: train}
  dev.txt: {split: dev}
  test.txt: {split: test}
run:
  encoder: google-bert/bert-base-chinese
  unit: char
  tasks:
    ner:
      kind: ner
      train: train.txt
      dev: dev.txt
      test: test.txt
