"""The parts of `RobustModule` that are not its training step."""
