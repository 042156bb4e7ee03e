"""Classifies a directory of tiles: python batch.py TILES OUT. Run it again to resume."""

import sys

import pointprior

input_directory, output_directory = sys.argv[1:]
batch = pointprior.batch("classify", input_directory, output_directory, memory="4GB", class_map={3: 5, 4: 5})
for tile in batch.tiles:
    print(tile["input"], tile["status"], tile.get("error") or tile["classes"])
sys.exit(1 if batch.failed else 0)
