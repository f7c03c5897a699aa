# Adult, with true and false positive rates of men and women within 0.03 of each other. Sex is not an input.
seed_everything: 0
trainer:
  max_epochs: 20
model:
  network: EmbeddedMLP
  adversary: null
  constraint:
    class_path: GapConstraint
    init_args: {criterion: separation, limit: 0.03}
data:
  class_path: AdultDataModule
  init_args:
    sensitive: sex
report:
  flips: {relationship: [Husband, Wife]}
