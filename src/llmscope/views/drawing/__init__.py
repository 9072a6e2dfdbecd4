"""What pictures are made of: lines of styled text, tables, token strips and heatmaps.

Text in a `Span` is shown as it is. Anything from a user or a model goes through `escapes` first.
"""
