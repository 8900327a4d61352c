# Written by Keelson, version 1. The first rule that matches a request decides.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  # Probes and heartbeats would be most of the log.
  - level: None
    nonResourceURLs: [/healthz*, /livez*, /readyz*, /version]
  - level: None
    userGroups: [system:nodes]
    resources: [{group: coordination.k8s.io, resources: [leases]}]
  - level: None
    users: [system:apiserver, system:kube-controller-manager, system:kube-scheduler]
    resources: [{group: coordination.k8s.io, resources: [leases]}]
  # A change of rights is kept whole.
  - level: Request
    verbs: [create, update, patch, delete, deletecollection]
    resources: [{group: rbac.authorization.k8s.io}]
  # Who did what, with no bodies, since any other body may hold a secret.
  - level: Metadata
