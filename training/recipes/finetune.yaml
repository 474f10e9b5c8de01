# The default with --from: gentle rates, and the earliest layers and statistics kept as they are.
minutes: 5
hold_out: scene
validation_share: 0.2
domain_weights: {empty: 0.1}
trunk_lr: 2.0e-3
head_lr: 3.0e-4
average_decay: 0.98
freeze_trunk_at: {conv1: 0, bn1: 0, layer1: 0}
freeze_norm_at: 0
