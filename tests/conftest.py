import gc


def pytest_collection_finish():
    """Thousands of tests and their cases stay in memory, and each full collection would stall a test to scan them."""
    gc.freeze()
