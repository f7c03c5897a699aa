# What flipping some of one group's favourable labels does, with and without robust training: 18 runs.
base:
  data: {class_path: AdultDataModule, init_args: {poison_against: Female}}
  model: {network: EmbeddedMLP, constraint: {criterion: separation, limit: 0.1}}
grid:
  data.poison: [0.0, 0.25, 0.5]
  seed: [5, 6, 7]
time_epochs: false
