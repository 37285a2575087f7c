"""One recipe for each network: its data, its losses and its held-out score."""
