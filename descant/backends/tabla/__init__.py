"""The back end for TABLA, an accelerator that runs a graph of scalar operations.

`graph` makes that graph and its JSON, `schedule` turns it into a program for the `hardware`, and
`simulate` runs the program.
"""
