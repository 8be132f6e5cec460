# A small English sample, model-written and model-labelled. It shows that a run works.
tasks:
  pos: {kind: pos, train: english/train.conll, dev: english/dev.conll, test: english/test.conll}
  ner: {kind: ner, train: english/train.conll, dev: english/dev.conll, test: english/test.conll}
train: {epochs: 4, batch_size: 8, lr: 1e-4, head_lr: 3e-3}
