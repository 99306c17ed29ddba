"""A trained model, the sample that it is trained on, and the plan of a batch that it generates."""
