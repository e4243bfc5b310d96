# One node with one 24 GB Arc card.
nodes:
- {name: arc, cpu: 16, memory: 64Gi, cards: [arc-pro-b60]}
