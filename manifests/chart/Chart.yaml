apiVersion: v2
name: berth
description: Shares GPUs between pods by VRAM budget and MIG geometry
type: application
version: 0.1.0
appVersion: v0.1.0
kubeVersion: ">=1.34.0-0"
keywords: [gpu, scheduler, mig]
