title: PT (patents), a test set for PKU
licence: none stated
credit: Ye et al. 2019
source: github.com/vatile/CWS-NAACL2019
files:
  pt_test_gold.txt: {}
run:
  encoder: google-bert/bert-base-chinese
  unit: char
  tasks:
    ws:
      kind: ws
      format: segmented
      train: ../pku/pku_training.utf8
      test: pt_test_gold.txt
