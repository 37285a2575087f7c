"""What the networks are trained on: real examples, and scenes made up from them."""
