base: base_sim
task: Put the red cube in the blue cup.
