"""Image preprocessing and vision backbones."""
