# The shipped model's second stage, run --from the first. In a small crop every cell is near an
# edge; in a whole frame few are, and a model that has seen only small crops miscounts there.
minutes: 17
validations: 1
crop: 512
batch_size: 3
domain_weights: {shanghaitech-a: 1.0, shanghaitech-b: 1.8, beijing-brt: 0.3, empty: 0.06}
scale: [0.8, 1.25]
degraded_share: 0.1
trunk_lr: 2.0e-3
head_lr: 5.0e-4
freeze_trunk_at: {conv1: 0, bn1: 0, layer1: 0}
freeze_norm_at: 0
