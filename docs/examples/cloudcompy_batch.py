"""Classifies a directory of tiles in CloudComPy: python cloudcompy_batch.py TILES OUT"""

import sys
from pathlib import Path

import cloudComPy

import pointprior_cloudcompare as pointprior

tile_directory = Path(sys.argv[1])
output_directory = Path(sys.argv[2])
output_directory.mkdir()
for tile in sorted(tile_directory.glob("*.la[sz]")):
    cloud = cloudComPy.loadPointCloud(str(tile))
    report = pointprior.classify(cloud, source=tile)
    if cloudComPy.SavePointCloud(cloud, str(output_directory / tile.name)) != cloudComPy.CC_FILE_ERROR.CC_FERR_NO_ERROR:
        raise OSError(f"{tile.name} was not saved")
    cloudComPy.deleteEntity(cloud)
    print(tile.name, report["classes"])
