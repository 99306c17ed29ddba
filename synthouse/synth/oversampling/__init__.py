"""HTTE (Hu, Qiu and Guo, 2023): rows for a minority class, drawn where the majority has none."""
