# The paper's synthetic data, with enough rows to judge a limit by.
model:
  radius: 0.1
data:
  class_path: Unfair2DDataModule
  init_args: {train_rows: 4000, val_rows: 6000, batch_size: 100}
trainer:
  max_epochs: 10
