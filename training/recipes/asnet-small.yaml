# ASNet for a CPU: DANet and the attention-scaling network, each on ResNet-18.
architecture: {density_levels: 2}
losses: {pyramid: 1}
minutes: 10
validations: 2
domain_weights: {empty: 0.1}
average_decay: 0.98
freeze_trunk_at: {conv1: 0, bn1: 0, layer1: 0}
