# What the simulated recipes share: small policies that train in a minute on a CPU.
# They are given the cube's and the target's true position in place of a camera.
base: base
rubric: [reached the cube, lifted it, brought it over the target]
dataset:
  simulated: true
  inputs: [observation.state, observation.environment_state]
policy:
  act:
    chunk_size: 20
    n_action_steps: 10
    dim_model: 64
    n_heads: 4
    dim_feedforward: 256
    n_encoder_layers: 2
    use_vae: false
    dropout: 0.0
    optimizer_lr: 1e-3
    optimizer_fused: true
  diffusion:
    horizon: 16
    n_action_steps: 8
    down_dims: [32, 64]
    kernel_size: 3
    diffusion_step_embed_dim: 32
    prediction_type: sample
    noise_scheduler_type: DDIM
    num_inference_steps: 4
    optimizer_lr: 3e-3
steps: 1500
batch_size: 32
mixed_precision: 'no'
warmup: 0.1
