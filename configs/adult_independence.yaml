# Adult, with men and women selected at rates within 0.02 of each other. Sex is not an input.
seed_everything: 0
trainer:
  max_epochs: 12
model:
  network: EmbeddedMLP
  constraint:
    class_path: GapConstraint
    init_args: {criterion: independence, limit: 0.02}
data:
  class_path: AdultDataModule
  init_args:
    sensitive: sex
report:
  flips: {relationship: [Husband, Wife]}
