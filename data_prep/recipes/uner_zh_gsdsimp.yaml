title: Universal NER, Chinese GSDSimp
licence: CC BY-SA 4.0
credit: Mayhew et al. 2024
source: github.com/UniversalNER/UNER_Chinese-GSDSIMP
files:
  zh_gsdsimp-ud-train.iob2:
    sha256: a03b5260c3d960aa711ff5f12b797de5c7d7f412563593c173cd0e7135001db5
    url: https://raw.githubusercontent.com/UniversalNER/UNER_Chinese-GSDSIMP/1f0307599dece7b83f4cba90ce9b63ef37a7b162/zh_gsdsimp-ud-train.iob2
  zh_gsdsimp-ud-dev.iob2:
    sha256: 8aeab3ac662468e258a65f887844c50cee8311cb080b60a421ff7aa8a05e8032
    url: https://raw.githubusercontent.com/UniversalNER/UNER_Chinese-GSDSIMP/1f0307599dece7b83f4cba90ce9b63ef37a7b162/zh_gsdsimp-ud-dev.iob2
  zh_gsdsimp-ud-test.iob2:
    sha256: f1d8faa790d914fe01a24627874c8e7fad9c40b54742f5aefab5ba3f7c8edede
    url: https://raw.githubusercontent.com/UniversalNER/UNER_Chinese-GSDSIMP/1f0307599dece7b83f4cba90ce9b63ef37a7b162/zh_gsdsimp-ud-test.iob2
run:
  encoder: google-bert/bert-base-chinese
  unit: char
  tasks:
    ner:
      kind: ner
      column: 3
      train: zh_gsdsimp-ud-train.iob2
      dev: zh_gsdsimp-ud-dev.iob2
      test: zh_gsdsimp-ud-test.iob2
