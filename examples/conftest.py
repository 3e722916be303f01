import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))  # the examples are scripts, not an installed package
