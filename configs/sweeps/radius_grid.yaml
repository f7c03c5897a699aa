# Every adversary at every radius, on the paper's Adult job. Start it from the repository's root.
method: grid
metric: {name: kept/objective, goal: maximize}
command:
  - ${env}
  - ${interpreter}
  - -m
  - lightning_fair
  - fit
  - --config=configs/paper/adult.yaml
  - --trainer.logger=WandbLogger
  - --trainer.enable_progress_bar=false
  - ${args}
parameters:
  model.adversary:
    values: [TRS, PGD, RandomDirection, null]
  model.radius:
    values: [0.05, 0.1, 0.15, 0.2]
