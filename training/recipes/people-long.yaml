# A further stage for `people`, run --from people. Its weights are not shipped.
steps: 14300
validations: 8
crop: 384
batch_size: 8
domain_weights: {shanghaitech-a: 1.5, shanghaitech-b: 1.9, beijing-brt: 0.35, empty: 0.15}
scale: [0.7, 1.5]
stretch: [0.85, 1.18]
tiled: true
empty_scale: [0.2, 1.5]
degraded_share: 0.06
harsh_share: 0.13
distorted_share: 0.2
trunk_lr: 3.5e-3
head_lr: 1.0e-3
weight_decay: 0.04
average_decay: 0.998
freeze_trunk_at: {conv1: 0, bn1: 0, layer1: 0.35}
freeze_norm_at: 0.6
