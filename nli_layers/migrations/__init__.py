"""All that is known of older stored formats. What is loaded is upgraded here, in memory.

`configs` upgrades layers' configs and model folders. The layers import it, so it uses only the
standard library. `layers` keeps the class names that stored models have. `runs` upgrades an
unfinished run, and only training imports it.
"""
