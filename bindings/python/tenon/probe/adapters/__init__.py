"""One file for each tool. Each runs in that tool's own Python, and uses nothing of tenon."""
