"""The one trainer: precision, schedules, checkpoints and monitors."""
