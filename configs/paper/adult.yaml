# The paper's protocol for Adult: five numeric columns, and the first 10,000 training rows.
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
  class_path: AdultDataModule
  init_args:
    sensitive: sex
    features: [age, education-num, capital-gain, capital-loss, hours-per-week]
    standardise: plain
    train_rows: 10000
    batch_size: 100
