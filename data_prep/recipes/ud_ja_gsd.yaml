title: UD Japanese GSD, with Megagon's entities
licence: CC BY-SA 4.0
credit: Omura, Asahara et al.; Megagon Labs
source: github.com/UniversalDependencies/UD_Japanese-GSD and github.com/megagonlabs/UD_Japanese-GSD
folder: ja(panese)?.gsd
optional: [pos]
paper_task: ws
files:
  megagon/train.bio:
    sha256: 5b78548c464f44c164f9eb8698ff08ac8c6ab9b22e46518d1a843f0d34365251
    url: https://raw.githubusercontent.com/megagonlabs/UD_Japanese-GSD/4dd49a8f2c51cc7edb6a217f06900342ef6ce2c6/stanza/train.bio
  megagon/dev.bio:
    sha256: 0fac68f958a61e69d83659c46c8e2fd80030cff4a453217963791959163eaef0
    url: https://raw.githubusercontent.com/megagonlabs/UD_Japanese-GSD/4dd49a8f2c51cc7edb6a217f06900342ef6ce2c6/stanza/dev.bio
  megagon/test.bio:
    sha256: d696592d054c61232187bd393904ed589a4bf8810c8611e7cbb8d8dfb5ef26a4
    url: https://raw.githubusercontent.com/megagonlabs/UD_Japanese-GSD/4dd49a8f2c51cc7edb6a217f06900342ef6ce2c6/stanza/test.bio
  ja_gsd-ud-train.conllu: {}
  ja_gsd-ud-dev.conllu:
    sha256: 18d266e29336ef619787a928d89d20f2e64188be70d5b37829e3aadc5bb6b841
    url: https://raw.githubusercontent.com/UniversalDependencies/UD_Japanese-GSD/7bc20119f476b552635e0640644e577b6fd3606b/ja_gsd-ud-dev.conllu
  ja_gsd-ud-test.conllu:
    sha256: 5f50ee6ed45c7ebda3787e593eaf5e9a225f25e53f6b4b32df778031862c843f
    url: https://raw.githubusercontent.com/UniversalDependencies/UD_Japanese-GSD/7bc20119f476b552635e0640644e577b6fd3606b/ja_gsd-ud-test.conllu
run:
  encoder: google-bert/bert-base-multilingual-cased
  unit: char
  tasks:
    ws: &words
      kind: ws
      train: megagon/train.bio
      dev: megagon/dev.bio
      test: megagon/test.bio
    pos:
      kind: pos
      train: ja_gsd-ud-train.conllu
      dev: ja_gsd-ud-dev.conllu
      test: ja_gsd-ud-test.conllu
    ner: {<<: *words, kind: ner}
