# Gaussian-process pseudo-labels as published, for a GPU. Give it --unlabelled, or
# --labelled-share 0.05 for the paper's experiment. Its number of steps is unknown.
architecture: {trunk: resnet50.tv_in1k, layout: gp, width: 64}
losses: {euclidean: 1}
gaussian_process:
  {weight: 0.6, keep_count: false, patch: null, neighbours: 8, bank_crops: 1024, start_at: 0.1}
steps: 30000
batch_size: 24
scale: [1, 1]
trunk_lr: 1.0e-5
head_lr: 1.0e-5
lr_steps: {}
validations: 20
# densecount's own devices, off.
optimizer: adam
weight_decay: 0
max_gradient_norm: null
crowd_balance: 0
on_point_share: 0
grey_share: 0
degraded_share: 0
freeze_norm_at: 1
