base: base
task: Put the pen in the cup.
rubric: [grasped the pen, brought it over the cup]
