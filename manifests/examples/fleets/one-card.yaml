# One node with one 12 GB Arc card.
nodes:
- {name: arc, cpu: 16, memory: 64Gi, cards: [arc-b580]}
