"""What the peers' gradient steps have in common with zpolicy's."""

BATCH = 128
DATA_ROWS = 1000
KL_WEIGHT = 0.01
TAU = 0.02
DISCOUNT = 0.7
TARGET_KL = 0.5
JITTER = 0.03
