# Adult, with true and false positive rates of men and women within 0.05 of each other. Sex is not an input.
seed_everything: 0
trainer:
  max_epochs: 12
model:
  network: EmbeddedMLP
  constraint:
    class_path: GapConstraint
    init_args: {criterion: separation, limit: 0.05}
data:
  class_path: AdultDataModule
  init_args:
    sensitive: sex
report:
  flips: {relationship: [Husband, Wife]}
