"""Operating-system and hardware access: files, hashes, console output, the Hub, devices and timers."""
