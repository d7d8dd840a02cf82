"""PyTorch modules, through PyTorch's exporter. Nothing imports this until it is given one."""
