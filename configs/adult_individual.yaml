# Adult, with a separation gap within 0.03 and the same decision for a person scored as Husband or as Wife.
seed_everything: 0
trainer:
  max_epochs: 20
model:
  network: EmbeddedMLP
  adversary: TRS
  # Turning Husband into Wife is a move of length 1.41.
  radius: 3.0
  attack_radius: 1.42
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
