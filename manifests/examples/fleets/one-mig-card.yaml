# One node with one H100 in MIG mode.
nodes:
- {name: dgx, cards: [{model: h100-80gb, mig: true}]}
