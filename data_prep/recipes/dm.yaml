title: DM (dermatology), a test set for PKU
licence: none stated
credit: Ye et al. 2019
source: github.com/vatile/CWS-NAACL2019
files:
  dm_test_gold.txt:
    sha256: e7c26371a49e2d4d34669e17220a326d8e203944405b47f0e4c5e547483e471c
run:
  encoder: google-bert/bert-base-chinese
  unit: char
  tasks:
    ws:
      kind: ws
      format: segmented
      train: ../pku/pku_training.utf8
      test: dm_test_gold.txt
