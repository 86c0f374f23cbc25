# A Moorage server that runs jobs on its own cluster. See docs/deployment.md.
# It has a namespace of its own, since a job can mount any claim in the jobs' namespace.
apiVersion: v1
kind: Namespace
metadata:
  name: moorage-server
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: moorage, namespace: moorage-server}
---
# The two roles are in rbac.yml.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: moorage-server, namespace: moorage}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: moorage}
subjects: [{kind: ServiceAccount, name: moorage, namespace: moorage-server}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: moorage-server}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: moorage}
subjects: [{kind: ServiceAccount, name: moorage, namespace: moorage-server}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: moorage, namespace: moorage-server}
data:
  config.yml: |
    projects:
      - name: main
        backends:
          - type: kubernetes
            namespace: moorage
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: moorage, namespace: moorage-server}
spec:
  accessModes: [ReadWriteOnce] # ReadWriteMany for a standby
  resources: {requests: {storage: 50Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: moorage, namespace: moorage-server}
spec:
  replicas: 1 # More only with PostgreSQL
  # A new pod can't become ready while the old one is active, so a rolling update would stall.
  strategy: {type: Recreate}
  selector: {matchLabels: {app: moorage}}
  template:
    metadata: {labels: {app: moorage}}
    spec:
      serviceAccountName: moorage
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: moorage # Yours, from deploy/Dockerfile
          args: [--log-format, json]
          # MOORAGE_SERVER_TOKEN, and perhaps MOORAGE_DATABASE_URL.
          envFrom: [{secretRef: {name: moorage}}]
          ports:
            - {name: http, containerPort: 3000}
            - {name: console, containerPort: 3001}
            - {name: ssh, containerPort: 2222}
          # A standby is alive but not ready, so the Service leads to the active server only.
          readinessProbe:
            httpGet: {path: /healthcheck, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: own, mountPath: /var/lib/moorage}
            - {name: own-server, mountPath: /var/lib/moorage/server}
            - {name: lasting, mountPath: /var/lib/moorage/server/data, subPath: data}
            - {name: settings, mountPath: /var/lib/moorage/server/config.yml, subPath: config.yml}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: own, emptyDir: {}}
        - {name: own-server, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: lasting, persistentVolumeClaim: {claimName: moorage}}
        - {name: settings, configMap: {name: moorage}}
---
apiVersion: v1
kind: Service
metadata: {name: moorage, namespace: moorage-server}
spec:
  selector: {app: moorage}
  ports:
    - {name: http, port: 3000, targetPort: http}
    - {name: console, port: 3001, targetPort: console}
    - {name: ssh, port: 2222, targetPort: ssh}
