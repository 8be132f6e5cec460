title: MSRA NER, SIGHAN 2006
licence: none stated
credit: Levow 2006
source: the third SIGHAN bakeoff
folder: msra
files:
  msra_train_bio:
    split: train
    sha256: 4f7f24a28b6a5377a768eb740f6e4cc8df37cd5fe06777d0279c7180948d233b
  msra_test_bio.txt:
    split: test
    sha256: 2be8e580bcb22e9086e4403d82a7ec0f6e18019ebef35b0fd52941724bdf89a3
run:
  encoder: google-bert/bert-base-chinese
  unit: char
  tasks:
    ner:
      kind: ner
      train: msra_train_bio
      test: msra_test_bio.txt
