title: UD Chinese GSD 1.4, the paper's UD1
licence: CC BY-NC-SA 4.0
credit: Google; Shen and McDonald
source: github.com/UniversalDependencies/UD_Chinese-GSD
paper_task: pos
files:
  zh-ud-train.conllu:
    sha256: 94c1ad7f8f7d545169bafbef367852b965ec5eada13d614d8e8b6b9297ee6d0d
    url: https://raw.githubusercontent.com/UniversalDependencies/UD_Chinese-GSD/1daf680fe41f39e71cfe83311121cbd13f954d2e/zh-ud-train.conllu
  zh-ud-dev.conllu:
    sha256: 574a2c826fc4207530be65b9cd9d8d9611a9749716ab1e3349ec681b93c7a42f
    url: https://raw.githubusercontent.com/UniversalDependencies/UD_Chinese-GSD/1daf680fe41f39e71cfe83311121cbd13f954d2e/zh-ud-dev.conllu
  zh-ud-test.conllu:
    sha256: c5fe2733ca4a118725fc06d6a7dbce9952254a4a174f3bd75e13ab4d504e9970
    url: https://raw.githubusercontent.com/UniversalDependencies/UD_Chinese-GSD/1daf680fe41f39e71cfe83311121cbd13f954d2e/zh-ud-test.conllu
run:
  encoder: google-bert/bert-base-chinese
  unit: char
  tasks:
    ws: &treebank
      kind: ws
      train: zh-ud-train.conllu
      dev: zh-ud-dev.conllu
      test: zh-ud-test.conllu
    pos: {<<: *treebank, kind: pos}
