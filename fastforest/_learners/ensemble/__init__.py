"""What every ensemble shares: its members, their seeds and its progress bar."""
