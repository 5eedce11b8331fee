# For any task: full-size ACT or diffusion. Its seed and checkpoints are those of `lerobot-train`.
base: base
seed: 1000
save_every: 20000
keep_checkpoints: null
