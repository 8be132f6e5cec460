title: People's Daily, January 1998
licence: none stated
credit: Peking University
source: Peking University's labelled People's Daily corpus
optional: [ws.test.pku, ws.test.dl, ws.test.fr, ws.test.zx, ws.test.dm, ws.test.pt]
files:
  199801.txt:
    encoding: gbk
    sha256: 1e2574641b92bc07c61af95162ce3c62bdef5a5da04ceff0d50144b4aae4b6a1
run:
  encoder: google-bert/bert-base-chinese
  unit: char
  tasks:
    ws:
      kind: ws
      train: 199801.txt
      test:
        pku: ../pku/pku_test_gold.utf8
        dl: ../dl/dl_test_gold.txt
        fr: ../fr/fr_test_gold.txt
        zx: ../zx/zx_test_gold.txt
        dm: ../dm/dm_test_gold.txt
        pt: ../pt/pt_test_gold.txt
