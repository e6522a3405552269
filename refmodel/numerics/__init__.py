"""Formats, rounding, bits, fixed point, quantization, block scaling and matrix units."""
