# Adult, with true and false positive rates of men and women within 0.03 of each other. Sex is not an input.
seed_everything: 0
trainer:
  max_epochs: 14
model:
  network: {class_path: EmbeddedMLP, init_args: {hidden: [32]}}
  adversary: null
  constraint:
    class_path: GapConstraint
    init_args: {criterion: separation, limit: 0.03}
data:
  class_path: AdultDataModule
  init_args:
    sensitive: sex
    batch_size: 1024
report:
  flips: {relationship: [Husband, Wife]}
