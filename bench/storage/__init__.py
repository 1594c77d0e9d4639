"""Run records and the output directory that holds them."""
