# An SO-100 follower. To change anything, put a file of this name in ./hardware that starts with
# "base: so100", or give `--robot` its path.
type: so100

# Found by itself when one follower arm is plugged in.
port: null

# The calibration is the file of LeRobot's that matches the servos, unless one of these names it.
id: null           # the --robot.id that you gave lerobot-calibrate
calibration: null  # or a path, counted from this file

# The units in which this arm recorded: degrees, or range for LeRobot's older -100 to 100.
units: degrees

# By the names that the policy knows them by, with LeRobot's camera settings, such as
#   front: {type: opencv, index_or_path: 0}
# Width, height and fps default to the policy's. Add fourcc: MJPG if a webcam is too slow.
# With none listed, each is found among OpenCV's 0 to 9 by its picture.
cameras: {}

limits:
  speed_factor: 1.25
  max_speed: 240
  slow_speed: 40
  table_margin: 0.3  # centimetres below the demonstrations' lowest hand
  leader_torque: 50  # percent, while a leader follows
