"""All that the user has made, free of Qt and of the pipeline."""
