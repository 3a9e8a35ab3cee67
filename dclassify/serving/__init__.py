"""Models of trees as plain arrays, which answer without scikit-learn, Numba or Dask.

`load_predictor` runs them with NumPy. The ONNX export and the exact contributions start from them.
"""

from dclassify.serving.predictor import LoadedPredictor, load_predictor

__all__ = ["LoadedPredictor", "load_predictor"]
