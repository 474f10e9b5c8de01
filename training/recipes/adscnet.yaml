# ADSCNet as published, for a GPU. The paper's number of steps is unknown.
architecture: {trunk: vgg16_bn.tv_in1k, layout: adscnet, width: 512}
losses: {self-correction: 1}
steps: 30000
batch_size: 32
trunk_lr: 1.0e-4
head_lr: 1.0e-4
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
