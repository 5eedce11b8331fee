# The defaults of `lerobot-train`, used when no recipe is named.
base: awr
chunk_seconds: null
relative_actions: false
augment: false
