"""The reusable layers. They use `keras.ops` only, so they run on every back end."""
