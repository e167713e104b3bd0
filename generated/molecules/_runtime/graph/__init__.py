"""Natural graph networks. The modules that classify neighbourhoods do not import torch."""
