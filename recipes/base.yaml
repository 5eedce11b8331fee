# What all recipes share. The networks keep LeRobot's own sizes.
policy:
  type: act
chunk_seconds: 1.6
played_seconds: 0.4
augment: true
steps: 100000
batch_size: 8
mixed_precision: auto
