"""Models for other programs to run."""

from dclassify.export.onnx_file import to_onnx

__all__ = ["to_onnx"]
