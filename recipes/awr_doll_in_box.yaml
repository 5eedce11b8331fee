base: base
task: Put the doll in the box.
rubric: [grasped the doll, brought it over the box]
