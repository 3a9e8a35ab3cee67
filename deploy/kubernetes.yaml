# A cluster for the Dask operator. Push the image to your registry, and name it here.
# Every connection uses TLS, with the certificate and key in the secret dclassify-tls.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: dclassify
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true}
      containers:
        - name: scheduler
          image: dclassify:0.2.0
          args:
            - dask
            - scheduler
            - --host=$(POD_IP)
            - --dashboard-address=$(POD_IP):8787
            - --protocol=tls
            - --tls-ca-file=/tls/tls.crt
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: tcp-comm, containerPort: 8786}
            - {name: http-dashboard, containerPort: 8787}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: dclassify-tls}}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: dclassify
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
  worker:
    replicas: 4
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true}
      containers:
        - name: worker
          image: dclassify:0.2.0
          args:  # the operator sets DASK_WORKER_NAME
            - dask
            - worker
            - tls://dclassify-scheduler:8786
            - --name=$(DASK_WORKER_NAME)
            - --nthreads=4
            - --memory-limit=15GiB
            - --local-directory=/scratch
            - --preload=/opt/dclassify/workers/preload.py
            - --dashboard-address=127.0.0.1:0
            - --tls-ca-file=/tls/tls.crt
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
          resources:
            requests: {cpu: "4", memory: 16Gi, ephemeral-storage: 100Gi}
            limits: {memory: 16Gi}
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: tls, secret: {secretName: dclassify-tls}}
---
# The dashboard has no login, so this policy keeps others from it. It admits the cluster's own pods,
# pods labelled as its clients, and the operator.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dclassify
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: dclassify}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: dclassify}
        - podSelector:
            matchLabels: {dclassify-client: "true"}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
