"""Whether to trust a reward: its controls, its wordings, and how it ranks successes and failures."""
