# The paper's settings (section 4.2), on its Resume task. For segmentation and parts of speech it trains 10 epochs.
# The paper names no schedule; its released code warms up and then decays, as this trainer does.
# `slgan prepare resume --from FOLDER` places the files, and `slgan prepare NAME --paper` applies this to any corpus.
encoder: google-bert/bert-base-chinese
unit: char
window: 128
tasks:
  ner:
    kind: ner
    train: ../corpora/resume/train.char.bmes
    dev: ../corpora/resume/dev.char.bmes
    test: ../corpora/resume/test.char.bmes
gan: {lambda_: 1, tau: 0.5, alpha: 0.1, middle_size: 200, layers: 12, fusion: paper}
train: {epochs: 15, batch_size: 64, lr: 2e-5, head_lr: 2e-5, crf_lr: 2e-5, weight_decay: 0}
