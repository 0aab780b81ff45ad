"""From "I have this folder" to "I trust this file": inspect, load, verify and view. No conversion imports this."""
