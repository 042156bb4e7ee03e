"""Classifies the clouds that CloudCompare's command line has opened, and saves them in a new directory.

CloudCompare -SILENT -AUTO_SAVE OFF -O -GLOBAL_SHIFT AUTO a.laz -O -GLOBAL_SHIFT AUTO b.laz \
    -PYTHON_SCRIPT pycc_batch.py OUT
"""

import sys
from pathlib import Path

import pycc

import pointprior_cloudcompare as pointprior

output_directory = Path(sys.argv[-1])
output_directory.mkdir()
save_parameters = pycc.FileIOFilter.SaveParameters()
save_parameters.alwaysDisplaySaveDialog = False
for opened in pycc.GetInstance().clouds():
    report = pointprior.classify(opened.pc)
    pycc.FileIOFilter.SaveToFile(opened.pc, str(output_directory / f"{opened.basename}.laz"), save_parameters)
    print(opened.basename, report["classes"])
