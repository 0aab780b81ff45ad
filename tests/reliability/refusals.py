def assert_refused(process, words):
    """A command that has ended says these words in a few lines."""
    assert process.returncode == 1 and words in process.stderr, process.stderr[-600:]
    assert "Traceback" not in process.stderr and len(process.stderr.splitlines()) <= 5
