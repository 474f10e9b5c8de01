# The shipped model. Data: ShanghaiTech A and B, Beijing BRT, and photographs of nobody.
minutes: 102
validations: 6
domain_weights: {shanghaitech-a: 36, shanghaitech-b: 43, beijing-brt: 18, empty: 3}
freeze_trunk_at: {conv1: 0.05, bn1: 0.05, layer1: 0.5}
