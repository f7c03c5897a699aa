# From the repository's root: python -m lightning_fair fit --config callbacks/group_watch.yaml
trainer:
  max_epochs: 20
  callbacks:
    - class_path: callbacks.group_watch.WorstGroupAccuracy
      init_args:
        min_rows: 20
    - class_path: EarlyStopping
      init_args:
        monitor: val/worst_group_accuracy
        mode: max
        patience: 8
