# An SO-101 follower. It has the SO-100's servos and driver, so see so100.yaml for the settings.
base: so100
type: so101
