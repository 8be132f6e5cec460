title: Weibo NER, revised
licence: CC BY-SA 3.0
credit: Peng and Dredze 2015; He and Sun 2016
source: github.com/hltcoe/golden-horse
files:
  weiboNER_2nd_conll.train:
    sha256: 4e8954c54ab33b0afc9a8abb85715c47422645cc6d1b49fdb24540f4a427e997
    url: https://raw.githubusercontent.com/hltcoe/golden-horse/7a73c08e45ed94312af4ef2d97cc35a47d029e99/data/weiboNER_2nd_conll.train
  weiboNER_2nd_conll.dev:
    sha256: e72730d83aac680505280b6301c879b3ba470d29ac308979d48cdc58ee4907cc
    url: https://raw.githubusercontent.com/hltcoe/golden-horse/7a73c08e45ed94312af4ef2d97cc35a47d029e99/data/weiboNER_2nd_conll.dev
  weiboNER_2nd_conll.test:
    sha256: faaf6c0ebde5348b935cfd5c89f0f22c9e0779d60667d8b5efbc647b6707d50e
    url: https://raw.githubusercontent.com/hltcoe/golden-horse/7a73c08e45ed94312af4ef2d97cc35a47d029e99/data/weiboNER_2nd_conll.test
run:
  encoder: google-bert/bert-base-chinese
  unit: char
  tasks:
    ner:
      kind: ner
      train: weiboNER_2nd_conll.train
      dev: weiboNER_2nd_conll.dev
      test: weiboNER_2nd_conll.test
