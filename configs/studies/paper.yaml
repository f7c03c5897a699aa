# The paper's experiments over ten seeds: 3 data sets x (3 adversaries x 11 radii + the baseline) x 10 = 1,020 runs.
grid:
  config: [../paper/unfair2d.yaml, ../paper/adult.yaml, ../paper/lsat.yaml]
  model.adversary: [TRS, PGD, RandomDirection]
  model.radius: [0.10, 0.11, 0.12, 0.13, 0.14, 0.15, 0.16, 0.17, 0.18, 0.19, 0.20]
  seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
showcase_radius: 0.18
