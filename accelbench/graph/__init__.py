"""Reading a user's ONNX file and working out what to feed it."""
