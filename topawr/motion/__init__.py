"""What the joints show of each episode: stops, grasps and detours. It is measured once, and kept with the labels."""
