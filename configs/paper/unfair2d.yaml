# The paper's protocol for its synthetic hiring data.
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
  class_path: Unfair2DDataModule
  init_args:
    train_rows: 200
    test_rows: 100
    batch_size: 5
