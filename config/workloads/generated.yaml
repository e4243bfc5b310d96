# Generated from manifests/chart by `make generate`. Do not edit.
---
# Some clusters, such as GKE's, admit a pod of a critical priority class only if a quota in its
# namespace covers that class. The limit is nominal: it includes every agent and placeholder pod.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: berth-critical-pods
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: critical-pods
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
    - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth-scheduler
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: scheduler
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: scheduler
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-scheduler
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: scheduler
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth
        app.kubernetes.io/component: scheduler
    spec:
      serviceAccountName: berth-scheduler
      priorityClassName: "system-cluster-critical"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - effect: NoSchedule
          key: berth.sh/dedicated
          operator: Exists
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: berth
                  app.kubernetes.io/component: scheduler
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: scheduler
        image: "berth:v0.1.0"
        imagePullPolicy: IfNotPresent
        command: [berth-scheduler]
        args:
          - --secure-port=8443
        env:
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        ports:
        - {name: metrics, containerPort: 8443}
        startupProbe: {httpGet: {"path":"/livez","port":"metrics","scheme":"HTTPS"}, periodSeconds: 2, failureThreshold: 150, timeoutSeconds: 5}
        readinessProbe: {httpGet: {"path":"/livez","port":"metrics","scheme":"HTTPS"}, timeoutSeconds: 5}
        livenessProbe: {httpGet: {"path":"/livez","port":"metrics","scheme":"HTTPS"}, failureThreshold: 6, timeoutSeconds: 5}
        resources:
          requests:
            cpu: 100m
            memory: 128Mi
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth-controller
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: controller
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-controller
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: controller
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth
        app.kubernetes.io/component: controller
    spec:
      serviceAccountName: berth-controller
      priorityClassName: "system-cluster-critical"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - effect: NoSchedule
          key: berth.sh/dedicated
          operator: Exists
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: berth
                  app.kubernetes.io/component: controller
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: controller
        image: "berth:v0.1.0"
        imagePullPolicy: IfNotPresent
        command: [berth-controller]
        args:
          - --metrics-bind-address=:8443
          - --health-probe-bind-address=:8081
          - --usage-retention-days=93
          - --usage-labels=team,owner,project,cost-center,environment,app,app.kubernetes.io/part-of,kueue.x-k8s.io/queue-name
        env:
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        ports:
        - {name: metrics, containerPort: 8443}
        startupProbe: {httpGet: {"path":"/healthz","port":8081}, periodSeconds: 2, failureThreshold: 150, timeoutSeconds: 5}
        readinessProbe: {httpGet: {"path":"/healthz","port":8081}, timeoutSeconds: 5}
        livenessProbe: {httpGet: {"path":"/healthz","port":8081}, failureThreshold: 6, timeoutSeconds: 5}
        resources:
          requests:
            cpu: 50m
            memory: 64Mi
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth-agent
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: agent
  updateStrategy:
    rollingUpdate:
      maxSurge: 10%
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth
        app.kubernetes.io/component: agent
    spec:
      serviceAccountName: berth-agent
      priorityClassName: "system-node-critical"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
        - effect: NoSchedule
          key: berth.sh/dedicated
          operator: Exists
      # Drivers name the processes on a card by their IDs on the node.
      hostPID: true
      containers:
      - name: agent
        image: "berth:v0.1.0"
        imagePullPolicy: IfNotPresent
        command: [berth-agent]
        args:
          - --host-root=/host
          - --metrics-bind-address=:8443
          - --health-probe-bind-address=:8081
        env:
        - name: POD_NAMESPACE
          valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        ports:
        - {name: metrics, containerPort: 8443}
        startupProbe: {httpGet: {"path":"/healthz","port":8081}, periodSeconds: 2, failureThreshold: 150, timeoutSeconds: 5}
        readinessProbe: {httpGet: {"path":"/healthz","port":8081}, timeoutSeconds: 5}
        livenessProbe: {httpGet: {"path":"/healthz","port":8081}, failureThreshold: 6, timeoutSeconds: 5}
        resources:
          requests:
            cpu: 10m
            memory: 64Mi
        terminationMessagePolicy: FallbackToLogsOnError
        # It opens cards, writes cgroups and sysfs, and reads other processes' descriptors.
        securityContext:
          privileged: true
          runAsUser: 0
          readOnlyRootFilesystem: true
        volumeMounts:
        # A driver may be mounted, and its device nodes made, after the agent has started.
        - {name: host, mountPath: /host, mountPropagation: HostToContainer}
        - {name: dev, mountPath: /dev}
        terminationMessagePath: /tmp/termination-log
      volumes:
      - {name: host, hostPath: {path: /}}
      - {name: dev, hostPath: {path: /dev}}
---
apiVersion: v1
kind: Service
metadata:
  name: berth-metrics
  namespace: "berth-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: berth
  ports:
  - {name: metrics, port: 8443, targetPort: metrics}
