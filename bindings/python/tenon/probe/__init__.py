"""Holds a target file against the tool that it describes. Run `python -m tenon.probe --help`."""
