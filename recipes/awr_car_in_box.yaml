base: base
task: Put the toy car in the box.
rubric: [grasped the car, brought it over the box]
