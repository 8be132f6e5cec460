title: UD Korean GSD
licence: CC BY-SA 4.0
credit: McDonald et al. 2013; Chun et al. 2018
source: github.com/UniversalDependencies/UD_Korean-GSD
paper_task: ws
files:
  ko_gsd-ud-train.conllu:
    sha256: 2ed449cf0a91283c526fab93e0cb89736eb4fecaa9d0ed7b45ecf4fb14e3faa0
    url: https://raw.githubusercontent.com/UniversalDependencies/UD_Korean-GSD/95c092e9c9ae5cafd1710d293df1cb5a5146e326/ko_gsd-ud-train.conllu
  ko_gsd-ud-dev.conllu:
    sha256: e5fb7a0fef26f7172751b2791112bbc9ae560940e4f1250b6a33f25716b5bbca
    url: https://raw.githubusercontent.com/UniversalDependencies/UD_Korean-GSD/95c092e9c9ae5cafd1710d293df1cb5a5146e326/ko_gsd-ud-dev.conllu
  ko_gsd-ud-test.conllu:
    sha256: 875b8cf2223767c44c641c63a87fe266725c3e5ff0d7080732f7d5ba98eb4a19
    url: https://raw.githubusercontent.com/UniversalDependencies/UD_Korean-GSD/95c092e9c9ae5cafd1710d293df1cb5a5146e326/ko_gsd-ud-test.conllu
run:
  encoder: google-bert/bert-base-multilingual-cased
  unit: char
  tasks:
    ws: &treebank
      kind: ws
      train: ko_gsd-ud-train.conllu
      dev: ko_gsd-ud-dev.conllu
      test: ko_gsd-ud-test.conllu
    pos: {<<: *treebank, kind: pos}
