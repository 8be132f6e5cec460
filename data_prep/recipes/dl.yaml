title: DL (DoLuoDaLu, a fantasy novel), a test set for PKU
licence: none stated
credit: Qiu and Zhang 2015
source: github.com/vatile/CWS-NAACL2019
files:
  dl_test_gold.txt: {}
run:
  encoder: google-bert/bert-base-chinese
  unit: char
  tasks:
    ws:
      kind: ws
      format: segmented
      train: ../pku/pku_training.utf8
      test: dl_test_gold.txt
