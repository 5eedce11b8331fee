"""Any LeRobot dataset version, or a video file, as episodes whose frames are read on demand."""
