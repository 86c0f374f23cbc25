# The account that a Moorage server needs, with jobs in the namespace "moorage":
#   kubectl apply -f deploy/kubernetes/rbac.yml
apiVersion: v1
kind: Namespace
metadata: {name: moorage}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage, namespace: moorage}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: moorage, namespace: moorage}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # A WebSocket begins as a GET, and newer clusters ask for `create` as well.
  - apiGroups: [""]
    resources: [pods/exec, pods/portforward]
    verbs: [create, get]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, get, list, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, get, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: moorage, namespace: moorage}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: moorage}
subjects: [{kind: ServiceAccount, name: moorage, namespace: moorage}]
---
# The rest is optional. Jobs run without it, but Moorage can't list the nodes or see their load.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: moorage}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage}
subjects: [{kind: ServiceAccount, name: moorage, namespace: moorage}]
