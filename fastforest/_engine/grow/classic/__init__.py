"""ID3 and C4.5, whose nodes can have many branches and whose rows can go down several."""
