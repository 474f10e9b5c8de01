# Gaussian-process pseudo-labels for a CPU. Give it --unlabelled or --labelled-share.
losses: {euclidean: 1}
gaussian_process: {patch: 2}
minutes: 10
validations: 2
domain_weights: {empty: 0.1}
average_decay: 0.98
freeze_trunk_at: {conv1: 0, bn1: 0, layer1: 0}
