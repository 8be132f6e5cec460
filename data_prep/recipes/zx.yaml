title: ZX (ZhuXian, a fantasy novel), a test set for PKU
licence: none stated
credit: Qiu and Zhang 2015
source: github.com/vatile/CWS-NAACL2019
files:
  zx_test_gold.txt:
    sha256: c9b5101f31c29853a779b4290a18b5fb2d03ccf087073a58c988347ef6f22509
run:
  encoder: google-bert/bert-base-chinese
  unit: char
  tasks:
    ws:
      kind: ws
      format: segmented
      train: ../pku/pku_training.utf8
      test: zx_test_gold.txt
