base: base
task: Stack one cube on the other.
rubric: [grasped the cube, brought it over the other cube]
