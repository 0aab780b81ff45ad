"""The quantiser. `passes.py` has its steps."""
