# The most accurate model within a limit on the independence gap. Start it from the repository's root.
# kept/objective is the validation accuracy if the limit is met, below 0 if it is not, and below -2 on a collapse.
method: bayes
metric: {name: kept/objective, goal: maximize}
run_cap: 40
command:
  - ${env}
  - ${interpreter}
  - -m
  - lightning_fair
  - fit
  - --config=configs/adult_independence.yaml
  - --trainer.logger=WandbLogger
  - --trainer.enable_progress_bar=false
  - ${args}
parameters:
  # Whole {class_path, init_args} values, since one adversary's arguments are refused by another.
  model.adversary:
    values:
      - {class_path: TRS}
      - {class_path: PGD, init_args: {steps: 3}}
  model.radius: {distribution: log_uniform_values, min: 1.0e-3, max: 0.3}
  model.lr: {distribution: log_uniform_values, min: 1.0e-3, max: 3.0e-2}
  model.clean_weight: {distribution: uniform, min: 0.0, max: 0.9}
