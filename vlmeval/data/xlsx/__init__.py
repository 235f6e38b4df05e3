"""The parts of an .xlsx file.

We read its XML ourselves, since openpyxl's `load_workbook` (3.1) gives other cells, or none:

- A picture that Excel placed in a cell is the error #VALUE!, without the attribute that leads to the picture.
- It gives either formulas or their stored values, so finding a formula with no value takes two loads.
- It makes an object for every cell that a merge covers, and its read-only mode has no merges or sizes.
- It finds no sheet in a strict workbook, and fails on styles that we do not need, such as an empty fill.
"""
