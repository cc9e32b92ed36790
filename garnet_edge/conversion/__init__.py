"""The `GarnetEdge` back end of hls4ml: from a Keras model to a project, by hls4ml's own entry points."""
