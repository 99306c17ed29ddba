"""CTAB-GAN (Zhao, Kunar, Birke and Chen, arXiv 2102.08369), extended to take conditioning columns as input.

Start with `engine`, and then `layout`, which names the shapes. `networks` and `classifier` define the networks, and
`trainer` one training step. `conditions` picks the paper's conditional vector. `slots` and `folded` exist for speed.
"""
