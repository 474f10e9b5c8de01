# ADSCNet for a CPU: two adaptive layers on ResNet-18, and self-correction.
losses: {self-correction: 1}
minutes: 10
validations: 2
domain_weights: {empty: 0.1}
average_decay: 0.98
freeze_trunk_at: {conv1: 0, bn1: 0, layer1: 0}
