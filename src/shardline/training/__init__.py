"""A Keras model, trained synchronously on one or more workers. Only they import TensorFlow."""
