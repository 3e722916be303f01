"""Each kind of finding is a file or folder here, named after it, with its wording. It has:

TITLE                        its name in a sentence or a heading
detect(run, thresholds)      yields each `Diagnosis` and `BlindSpot` of one run
detect_all(store, runs)      is optional, for a kind that needs more from the store than a run's turns. It is given a
                             batch's runs, each with its thresholds, and returns a list of those results for each
"""

import importlib
import pkgutil

DETECTORS = {each.name: importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)}
KINDS: dict[str, str] = {kind: detector.TITLE for kind, detector in DETECTORS.items()}
