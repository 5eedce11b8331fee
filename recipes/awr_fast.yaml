# For any task, on a computer without a GPU: the keypoint policy, which sees the cameras and the joints.
base: base
policy:
  type: keypoint
  # With policy.type=act cache_features=true: a small ACT, whose frozen image encoder runs once over each frame.
  act:
    dim_model: 64
    n_heads: 4
    dim_feedforward: 256
    n_encoder_layers: 2
    use_vae: false
    dropout: 0.0
    optimizer_lr: 1e-3
    optimizer_lr_backbone: 0
    optimizer_fused: true
image_size: 96
steps: 4000
batch_size: 32
warmup: 0.05
