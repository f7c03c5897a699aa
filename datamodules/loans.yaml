# From the repository's root: python -m lightning_fair fit --config datamodules/loans.yaml
data:
  class_path: datamodules.loans.LoanDataModule
  init_args:
    test_year: 2024
    balance: classes
trainer:
  max_epochs: 5
