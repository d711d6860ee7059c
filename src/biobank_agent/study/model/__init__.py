"""What a study is made of: its contract, the sites' profiles and rows, and its results. Imports no method."""
