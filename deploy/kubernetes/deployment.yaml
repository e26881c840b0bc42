apiVersion: apps/v1
kind: Deployment
metadata:
  name: lumamark
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: lumamark
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lumamark
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 75
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: server
          image: lumamark
          args:
            - --key=/etc/lumamark/server.key
            - --create
            - --workers=2 # one for each CPU requested
            # The Service's names. An ingress also needs its own, and --proxy=NETWORK.
            - --allow-host=lumamark
            - --allow-host=lumamark.$(NAMESPACE)
            - --allow-host=lumamark.$(NAMESPACE).svc
            - --allow-host=lumamark.$(NAMESPACE).svc.cluster.local
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            # The postgresql:// URL that all pods share.
            - name: LUMAMARK_REGISTRY
              valueFrom:
                secretKeyRef:
                  name: lumamark-registry
                  key: url
            # Embedding stays off until this Secret exists. It needs a key that stamps.
            - name: LUMAMARK_TOKEN
              valueFrom:
                secretKeyRef:
                  name: lumamark-token
                  key: token
                  optional: true
          ports:
            - name: http
              containerPort: 8000
          startupProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop: # lets the Service stop sending requests before the port closes
              exec:
                command: ["sleep", "5"]
          resources:
            requests:
              cpu: "2"
              memory: 1Gi
            limits:
              memory: 6Gi # for two of the largest pictures at once
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: key
              mountPath: /etc/lumamark
              readOnly: true
      volumes:
        - name: key
          secret:
            secretName: lumamark-key
            defaultMode: 288 # 0440
