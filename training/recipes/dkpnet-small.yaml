# DKPNet for a CPU: VA, relabelling and InVA on ResNet-18. Give it several --data sets.
architecture: {attention_size: 8}
variational: {weight: 0.1, first_stage_share: 0.25}
minutes: 10
validations: 2
domain_weights: {empty: 0.1}
average_decay: 0.98
freeze_trunk_at: {conv1: 0, bn1: 0, layer1: 0}
