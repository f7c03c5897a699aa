# Adult, with a separation gap within 0.03 and the same decision for a person scored as Husband or as Wife.
seed_everything: 0
trainer:
  max_epochs: 12
model:
  network: EmbeddedMLP
  # Along one direction, the model's answer is an end of the line and needs no refining.
  adversary: {class_path: TRS, init_args: {refine_steps: 0}}
  # Turning Husband into Wife is a move of length 1.41.
  radius: 1.5
  region:
    class_path: lightning_fair.Region
    init_args:
      between: {relationship: [Husband, Wife]}
  constraint:
    class_path: GapConstraint
    init_args: {criterion: separation, limit: 0.03}
data:
  class_path: AdultDataModule
  init_args:
    sensitive: sex
