"""The parts of an .xlsx file.

We read its XML ourselves: openpyxl drops pictures in cells, the Chinese date formats and whether a formula has a value.
"""
