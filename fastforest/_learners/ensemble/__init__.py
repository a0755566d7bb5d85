"""What every ensemble shares: its state, its members, their seeds and its progress bar."""
