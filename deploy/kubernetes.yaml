# Needs the Dask operator, and the image from deploy/Dockerfile in a registry (set `image` twice).
#   deploy/make-certificates.sh tls && kubectl create secret generic distsel-tls --from-file=tls
#   kubectl apply -f deploy/kubernetes.yaml
#   kubectl scale daskworkergroup distsel-default --replicas 16
#   kubectl port-forward service/distsel-scheduler 8786 8787
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: distsel
spec:
  scheduler:
    spec:
      securityContext: &security {runAsNonRoot: true, fsGroup: 1000}
      automountServiceAccountToken: false
      volumes: &volumes
        - name: tls
          secret: {secretName: distsel-tls, defaultMode: 0440}
      containers:
        - name: scheduler
          image: distsel:0.3.1
          args: [dask, scheduler, --protocol, tls, --port, "8786", --dashboard-address, ":8787"]
          volumeMounts: &mounts
            - {name: tls, mountPath: /tls, readOnly: true}
          ports:
            - {name: tcp-comm, containerPort: 8786}
            - {name: http-dashboard, containerPort: 8787}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: distsel
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
  worker:
    replicas: 4
    spec:
      securityContext: *security
      automountServiceAccountToken: false
      volumes: *volumes
      containers:
        - name: worker
          image: distsel:0.3.1
          args:
            - dask
            - worker
            - tls://distsel-scheduler:8786
            - --name=$(DASK_WORKER_NAME)
            - --nthreads=4
            - --dashboard-address=127.0.0.1:0
          volumeMounts: *mounts
          resources:
            limits: {cpu: "4", memory: 16Gi}
---
# The dashboard has no login: only the cluster's own pods and the operator may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: distsel
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: distsel}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: distsel}
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/name: dask-kubernetes-operator}
