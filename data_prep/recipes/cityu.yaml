title: SIGHAN 2005 CITYU, traditional Chinese
licence: non-commercial use only
credit: City University of Hong Kong; Emerson 2005
source: the icwb2-data archive at sighan.cs.uchicago.edu/bakeoff2005
files:
  cityu_training.utf8: {}
  cityu_test_gold.utf8:
    sha256: 2785b66a6f7c0e72f34e35859da383a81d721deb1c673a85786f0152e014935a
run:
  encoder: google-bert/bert-base-chinese
  unit: char
  tasks:
    ws:
      kind: ws
      format: segmented
      train: cityu_training.utf8
      test: cityu_test_gold.utf8
