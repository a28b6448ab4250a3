# Stands for your MCP server. Its component label is what lets the gateway in.
apiVersion: apps/v1
kind: Deployment
metadata: {name: server}
spec:
  replicas: 1 # a Service does not keep a session on its pod
  selector:
    matchLabels: {app.kubernetes.io/name: server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: server, app.kubernetes.io/component: upstream}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # or the Service "server" would set SERVER_PORT to a URL
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: mcp-server
          ports: [{name: http, containerPort: 3000}]
          readinessProbe:
            tcpSocket: {port: http}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata: {name: server}
spec:
  selector: {app.kubernetes.io/name: server}
  ports: [{name: http, port: 3000}]
