"""Tensors with quantization and layout, image formats, and tensor files."""
