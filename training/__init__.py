"""Data sets to checkpoints: readers, the network, the trainer and evaluation."""
