title: SIGHAN 2005 MSR, simplified Chinese
licence: non-commercial use only
credit: Microsoft Research; Emerson 2005
source: the icwb2-data archive at sighan.cs.uchicago.edu/bakeoff2005
files:
  msr_training.utf8: {}
  msr_test_gold.utf8:
    sha256: cd1a8473841f1b2fcddd14d12599ad8872e6167feb64807af5bac2f6a32cb75d
run:
  encoder: google-bert/bert-base-chinese
  unit: char
  tasks:
    ws:
      kind: ws
      format: segmented
      train: msr_training.utf8
      test: msr_test_gold.utf8
