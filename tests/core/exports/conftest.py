from tests.rigs.bundles import bare_bundle, crash, crash_bundle, detector, detector_bundle

__all__ = ["bare_bundle", "crash", "crash_bundle", "detector", "detector_bundle"]
