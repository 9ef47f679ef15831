"""What depends on the processor: the precision, and faster layers for a CPU and for a GPU."""
