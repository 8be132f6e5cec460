title: SIGHAN 2005 PKU, simplified Chinese
licence: non-commercial use only
credit: Peking University; Emerson 2005
source: the icwb2-data archive at sighan.cs.uchicago.edu/bakeoff2005
note: Without the training file of PKU, the recipe pd199801 stands in for it.
optional: [ws.test.dl, ws.test.fr, ws.test.zx, ws.test.dm, ws.test.pt]
files:
  pku_training.utf8: {}
  pku_test_gold.utf8:
    sha256: 913f78b20b17ea1e154f6246644d7d624b2710641f109a15daee9d63c9fb88d4
run:
  encoder: google-bert/bert-base-chinese
  unit: char
  tasks:
    ws:
      kind: ws
      format: segmented
      train: pku_training.utf8
      test:
        test: pku_test_gold.utf8
        dl: ../dl/dl_test_gold.txt
        fr: ../fr/fr_test_gold.txt
        zx: ../zx/zx_test_gold.txt
        dm: ../dm/dm_test_gold.txt
        pt: ../pt/pt_test_gold.txt
