title: CoNLL-2003, English
licence: research use only
credit: Tjong Kim Sang and De Meulder 2003
source: the CoNLL-2003 shared task, on text from Reuters
folder: conll.?(20)?03|\beng\.
files:
  eng.train:
    split: train
    sha256: eac0822f501353f265383ddf1edb0dcd42a1b6eefd3e383d7074db98c38eb41c
  eng.testa:
    split: dev
    sha256: aedc4ccbd1ae9795feaa0e86fe72d195b0258abed9d705b630d1c889276fac1e
  eng.testb:
    split: test
    sha256: 0632f32c090ef31c223135b7fee3187a7cf8e65c4015c7866bb7783428cdd9a6
run:
  encoder: google-bert/bert-base-cased
  unit: word
  tasks:
    ner:
      kind: ner
      train: eng.train
      dev: eng.testa
      test: eng.testb
