base: base_sim
task: Stack the red cube on the blue cube.
