"""The mathematics: arrays in, a small frozen result out."""
