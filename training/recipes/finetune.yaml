# The default with --from. A few frames are soon learnt by heart, and a model that has done so
# undercounts new ones: hence the heavy distortion and the early end.
minutes: 5
most_views: 42
distorted_share: 0.9
degraded_share: 0.3
scale: [0.6, 1.4]
sigma: 8
# The plain Poisson loss, which keeps the mean count right.
block_loss_weight: 0
crowd_balance: 0

hold_out: scene
validation_share: 0.2
validations: 1  # a few held-out frames cannot rank checkpoints
domain_weights: {empty: 0.1}
trunk_lr: 2.0e-3
head_lr: 3.0e-4
average_decay: 0.98
freeze_trunk_at: {conv1: 0, bn1: 0, layer1: 0}
freeze_norm_at: 0
