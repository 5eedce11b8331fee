task: Pick up the red cube and put it on the green disc.
rubric:
- reached the cube
- lifted it
- brought it over the target
dataset:
  repo_id: fx4/squares
  root: squares
  revision: null
  simulated: true
  labels: squares/scores/topawr.parquet
  marks: true
  episodes: 0-7
  exclude_episodes: null
  extra: []
  validation: 0.2
  inputs:
  - observation.state
  - observation.environment_state
  units: null
  joints: null
  image_transforms: {}
policy:
  type: act
  act:
    chunk_size: 4
    n_action_steps: 4
    dim_model: 8
    n_heads: 2
    dim_feedforward: 8
    n_encoder_layers: 1
    use_vae: false
    dropout: 0.0
    optimizer_lr: 0.001
    optimizer_fused: true
  diffusion:
    horizon: 16
    n_action_steps: 8
    down_dims:
    - 32
    - 64
    kernel_size: 3
    diffusion_step_embed_dim: 32
    prediction_type: sample
    noise_scheduler_type: DDIM
    num_inference_steps: 4
    optimizer_lr: 0.003
backbone: null
chunk_seconds: 1.6
played_seconds: 0.4
relative_actions: null
augment: true
weighting:
  method: prune
  apply: sampling
  temperature: 0.5
  target_ess: null
  max_weight: 10.0
  keep: 0.3333333333333333
allow_clock: true
baseline: false
steps: 4
batch_size: 16
gradient_accumulation: 1
warmup: 0.1
seed: 0
output_dir: v4
device: null
mixed_precision: 'no'
num_workers: null
preload_frames: null
cache_features: false
image_size: null
frame_stride: 1
log_every: 1
save_every: 2
keep_checkpoints: 2
compile: false
job_name: null
use_policy_training_preset: true
optimizer: null
scheduler: null
ema: null
peft: null
rename_map: {}
env: null
eval: {}
env_eval_freq: 20000
eval_steps: 0
max_eval_samples: 512
cudnn_deterministic: false
tf32: true
prefetch_factor: 2
dataloader_multiprocessing_context: null
trackio: {}
wandb:
  enable: false
  project: topawr
  entity: null
  mode: null
