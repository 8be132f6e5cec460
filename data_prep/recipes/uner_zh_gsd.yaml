title: Universal NER, Chinese GSD
licence: CC BY-SA 4.0
credit: Mayhew et al. 2024
source: github.com/UniversalNER/UNER_Chinese-GSD
files:
  zh_gsd-ud-train.iob2:
    sha256: b9ed49a5abd6b9a74001ed0f08cbd54908129b88a42ecd50ae9cf6cef7c177c1
    url: https://raw.githubusercontent.com/UniversalNER/UNER_Chinese-GSD/2a0c196d7a54d41119fd069874e976a58f0d7dad/zh_gsd-ud-train.iob2
  zh_gsd-ud-dev.iob2:
    sha256: 0f8d7159545f257548aa4290302fb474c026ee0e1e61b3536ceb858893e3a1f1
    url: https://raw.githubusercontent.com/UniversalNER/UNER_Chinese-GSD/2a0c196d7a54d41119fd069874e976a58f0d7dad/zh_gsd-ud-dev.iob2
  zh_gsd-ud-test.iob2:
    sha256: 6f6ee9bf4e984bb5bcdaa5b88e88cabe245d750128cc424dcb1a1394e47443a2
    url: https://raw.githubusercontent.com/UniversalNER/UNER_Chinese-GSD/2a0c196d7a54d41119fd069874e976a58f0d7dad/zh_gsd-ud-test.iob2
run:
  encoder: google-bert/bert-base-chinese
  unit: char
  tasks:
    ner:
      kind: ner
      column: 3
      train: zh_gsd-ud-train.iob2
      dev: zh_gsd-ud-dev.iob2
      test: zh_gsd-ud-test.iob2
