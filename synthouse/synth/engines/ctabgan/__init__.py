"""CTAB-GAN (Zhao, Kunar, Birke and Chen, arXiv 2102.08369), conditional on the given columns."""
