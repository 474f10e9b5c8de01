# DKPNet as published for three data sets, for a GPU. Each stage is 450 epochs of 1,901 images.
architecture: {trunk: hrnet_w40.ms_in1k, layout: dkpnet, width: 512, attention_size: 32}
losses: {squared: 0.5}
variational: {clusters: 3, centres: 3}
steps: 53466
batch_size: 32
crop: 400
scale: [1, 1]
trunk_lr: 5.0e-5
head_lr: 5.0e-5
lr_steps: {0.556: 0.4}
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
