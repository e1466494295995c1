"""The main job from end to end, on a local cluster and the State of the Union addresses."""
