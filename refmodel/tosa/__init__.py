"""Arm's file formats, in and out."""
