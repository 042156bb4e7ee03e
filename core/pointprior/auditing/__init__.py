"""Finds and corrects the errors in a classification that is mostly right. `pipeline` shows the whole method.

`conventions`, `proposals` and `objects` are its steps. `findings` describes the objects for a reviewer, and
`review_layer` and `report` write them as a GeoPackage and as an HTML page.
"""
