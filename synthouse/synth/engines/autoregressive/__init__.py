"""The default engine: each column is drawn from the columns before it, by a small network of its own.

Start with `engine`. `tokens` cuts each column into the discrete values that its network chooses among, and `order`
sorts the columns. `network` defines the layers, and `training` fits them in blocks of columns (`block`) on the
`sample`. `head` and `recipe` are what is stored.
"""
