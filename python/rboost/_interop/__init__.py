"""Other libraries' model files, translated at the border so that there is one predictor."""
