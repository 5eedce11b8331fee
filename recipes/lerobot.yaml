# The defaults of `lerobot-train`, used when no recipe is named.
base: awr
chunk_seconds: null
augment: false
