base: base
task: Put the cube in the cup.
rubric: [grasped the cube, brought it over the cup]
