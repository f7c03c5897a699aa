# The paper's protocol for LSAT: the four label-by-group cells of the training rows are cut to equal size.
seed_everything: 0
trainer:
  max_epochs: 10
model:
  network: Affine
  adversary: TRS
  radius: 0.1
  region: {class_path: lightning_fair.Region, init_args: {bounds: false}}
  lr: 0.01
data:
  class_path: LSATDataModule
  init_args:
    features: [lsat, ugpa]
    standardise: plain
    balance: cells
    balance_by: cutting
    batch_size: 5
