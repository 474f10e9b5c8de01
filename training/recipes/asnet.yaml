# DANet and ASNet as published, for a GPU. The paper's rate and number of steps are unknown.
architecture: {trunk: vgg16.tv_in1k, layout: asnet, width: 128, density_levels: 2}
losses: {pyramid: 1}
steps: 400000
batch_size: 1
crop: 128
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
