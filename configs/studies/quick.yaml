# A small study that needs no download: 21 runs.
base: ../paper/unfair2d.yaml
grid:
  model.adversary: [TRS, RandomDirection]
  model.radius: [0.05, 0.10, 0.15]
  seed: [0, 1, 2]
