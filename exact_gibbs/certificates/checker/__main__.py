"""Runs the folder as a program.

Python does not treat a folder that it runs as a package. So the folder is made one here, under a
fixed name, whatever it is called on disk.
"""

import sys
from importlib import import_module
from os.path import dirname

if __name__ == "__main__":
    sys.modules["checker"] = package = type(sys)("checker")
    package.__path__ = [dirname(__file__)]
    sys.exit(import_module("checker.certificate").main(sys.argv[1:]))
