title: SIGHAN 2005 AS, traditional Chinese
licence: non-commercial use only
credit: Academia Sinica; Emerson 2005
source: the icwb2-data archive at sighan.cs.uchicago.edu/bakeoff2005
files:
  as_training.utf8: {}
  as_testing_gold.utf8:
    sha256: 75acac0f0d457187d4b5dbc66227fb887ad172bca617125054db10f56c72bc20
run:
  encoder: google-bert/bert-base-chinese
  unit: char
  tasks:
    ws:
      kind: ws
      format: segmented
      train: as_training.utf8
      test: as_testing_gold.utf8
