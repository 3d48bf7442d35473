"""Keep Keras's data sets and weights off the home directory."""
