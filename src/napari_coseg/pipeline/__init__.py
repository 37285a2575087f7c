"""The pipeline, which serves every interface. `pipeline.Pipeline` lists its stages in order."""
