base: base_sim
task: Pick up the red cube and put it on the green disc.
