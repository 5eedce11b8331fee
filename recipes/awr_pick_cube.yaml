base: base
task: Pick up the cube.
rubric: [reached the cube, grasped it]
