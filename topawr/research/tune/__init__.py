"""Teaching the TOPReward model a task: targets, examples, the adapter's training, and the test of it."""
