nodes:
- {name: arc, cpu: 16, memory: 64Gi, cards: [arc-b580, arc-pro-b60]}
- {name: dgx, count: 4, cpu: 128, memory: 1Ti, cards: [{model: h100-80gb, count: 8, mig: true}]}
- {name: edge, cpu: 6, memory: 7620Mi, labels: {site: warehouse}, cards: [orin-nano]}
- {name: lab, cpu: 64, memory: 256Gi, cards: [{model: lab, vendor: nvidia, vram: 10256Mi}]}
