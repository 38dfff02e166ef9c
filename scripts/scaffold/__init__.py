"""What `ledgerfold init` writes.

A spec (`declared`) and a sample of events (`inferred`) each give `shapes`. `naming` makes their names safe,
`module` and `example` write them as code, and `project` puts the files together.
"""
