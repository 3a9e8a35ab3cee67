"""Reading a model file's container and plain values, which needs none of the estimators."""
