seed_everything: 0
trainer:
  accelerator: auto
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: null
  logger: null
  callbacks: null
  fast_dev_run: false
  max_epochs: 1
  min_epochs: null
  max_steps: -1
  min_steps: null
  max_time: null
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  limit_predict_batches: null
  overfit_batches: 0.0
  val_check_interval: null
  check_val_every_n_epoch: 1
  num_sanity_val_steps: 0
  log_every_n_steps: null
  enable_checkpointing: null
  enable_progress_bar: null
  enable_model_summary: false
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: null
  deterministic: null
  benchmark: null
  inference_mode: true
  use_distributed_sampler: true
  profiler: null
  detect_anomaly: false
  barebones: false
  plugins: null
  sync_batchnorm: false
  reload_dataloaders_every_n_epochs: 0
  default_root_dir: null
  enable_autolog_hparams: true
  model_registry: null
model:
  class_path: lightning_fair.RobustModule
  init_args:
    network:
      class_path: lightning_fair.networks.Affine
    adversary:
      class_path: lightning_fair.adversaries.TRS
      init_args:
        route: auto
        refine_steps: 2
        lanczos_steps: 2
        derivatives: auto
    radius: 0.1
    region:
      class_path: lightning_fair.Region
      init_args:
        scale: null
        fixed:
        - x1
        default_scale: null
        group_radius: null
        between: null
        learn_sensitive: false
        sensitive_scale: 1.0
    constraint: null
    lr: 0.01
    weight_decay: null
    optimizer: null
    lr_scheduler: null
    clean_weight: 0.0
    warmup_epochs: 0.0
    threshold: auto
    average_weights: null
    attack_radius: null
    num_groups: 2
    num_classes: 2
data:
  class_path: lightning_fair.datamodules.Unfair2DDataModule
  init_args:
    train_rows: 200
    val_rows: 300
    test_rows: 100
    alpha: 0.1
    direction:
    - 1.0
    - 1.0
    shift: crossing
    b_shares:
    - 0.5
    - 0.5
    batch_size: 50
    features: null
    exclude: null
    sensitive_as_input: false
    balance: null
    balance_by: weights
    eval_batch_size: 4096
    num_workers: 0
    seed: 0
ckpt_path: null
report:
  flips: null
  favourable: null
  reference: null
  folder: null
  save: true
  verbose: true
optimizer:
  class_path: torch.optim.AdamW
  init_args:
    lr: 0.05
    betas:
    - 0.9
    - 0.999
    eps: 1.0e-08
    weight_decay: 0.01
    amsgrad: false
    maximize: false
    foreach: null
    capturable: false
    differentiable: false
    fused: null
lr_scheduler: null
