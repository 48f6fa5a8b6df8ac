# Runs and samples as Jobs, on nodes that are set aside for agents.
backend: k8s
image: registry.example.com/hx-agent:1
kubernetes:
  namespace: agents
  annotations: { cluster-autoscaler.kubernetes.io/safe-to-evict: "false" }
  nodeSelector: { pool: agents }
  tolerations: [{ key: agents, operator: Exists, effect: NoSchedule }]
  imagePullSecrets: [registry-login]
