output: run
overwrite: false
encoder: SAVED/encoder
unit: char
window: null
tasks:
  ws:
    kind: ws
    train: SAVED/data.conll
    dev: SAVED/data.conll
    test: null
    format: null
    column: null
    encoding: utf-8
    join: null
    weight: 1.0
gan:
  enabled: true
  lambda_: 1.0
  tau: 0.5
  alpha: 0.0
  middle_size: 4
  layers: 1
  fusion: aligned
train:
  epochs: 3
  patience: 3
  batch_size: 4
  accumulation: 1
  temperature: 1.0
  dev_share: 0.1
  lr: 0.001
  head_lr: 0.01
  crf_lr: 0.02
  warmup: 0.1
  weight_decay: 0.01
  clip: 1.0
  dropout: 0.0
  seed: 0
  precision: fp32
  crf: packed
  cuda_graphs: true
  log_every: 1
  checkpoint_minutes: 0.0
