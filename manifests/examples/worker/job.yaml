# A Job that runs on a worker. In the queue of queue.yaml, it runs on the cluster's cards if their quota allows.
apiVersion: batch/v1
kind: Job
metadata:
  namespace: lab
  name: render
  labels: {kueue.x-k8s.io/queue-name: default}
spec:
  managedBy: berth.sh/worker
  template:
    metadata:
      annotations:
        # The worker stops the Job when the desktop needs the card, and the Job returns to the queue.
        berth.sh/preemptible: "true"
    spec:
      restartPolicy: Never
      # Without this toleration, Kueue never assigns the flavor "workstation".
      tolerations: [{key: berth.sh/worker, operator: Exists}]
      containers:
      - name: main
        image: busybox:1.37
        command: [sh, -c, "echo rendering; sleep 30"]
        resources:
          limits: {berth.sh/vram: 8Gi, cpu: 1, memory: 1Gi}
