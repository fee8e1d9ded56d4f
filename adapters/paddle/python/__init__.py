"""PaddlePaddle's adapter. `python -m polydev.paddle BACKEND DIR` installs it."""
