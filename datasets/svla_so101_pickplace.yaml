# A dataset profile is a short name for a dataset and how to label it:
#   topawr relabel --repo-id svla_so101_pickplace
# This one is LeRobot's public SO-101 example, whose own task text is not a sentence.
repo_id: lerobot/svla_so101_pickplace
camera: side
task: Put the pink lego brick into the transparent box.
