# The default run: a small model-labelled sample, enough to see every part work.
encoder: google-bert/bert-base-chinese
unit: char
tasks:
  ws:  {kind: ws,  train: train.conll, dev: dev.conll, test: test.conll}
  pos: {kind: pos, train: train.conll, dev: dev.conll, test: test.conll}
  ner: {kind: ner, train: train.conll, dev: dev.conll, test: test.conll}
train: {epochs: 4, batch_size: 16, lr: 1e-4, head_lr: 3e-3}
