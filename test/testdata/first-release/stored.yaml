# What the first release stored for the shop of upgrade_test.go, as read from a real API server.
# The owner comes first. hashed.jsonl holds the texts that it hashed. Never edit either file.
---
apiVersion: test.example.com/v1
kind: Widget
metadata:
  creationTimestamp: "2026-12-29T12:32:39Z"
  finalizers:
  - operator.settle-k8s.github.io/widget
  generation: 1
  managedFields:
  - apiVersion: test.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"operator.settle-k8s.github.io/widget": {}
    manager: operator
    operation: Update
    time: "2026-12-29T12:32:39Z"
  - apiVersion: test.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        .: {}
        f:conditions:
          .: {}
          k:{"type":"Ready"}:
            .: {}
            f:lastTransitionTime: {}
            f:message: {}
            f:observedGeneration: {}
            f:reason: {}
            f:status: {}
            f:type: {}
        f:note: {}
        f:observedGeneration: {}
    manager: operator
    operation: Update
    subresource: status
    time: "2026-12-29T12:32:39Z"
  - apiVersion: test.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec: {}
    manager: user
    operation: Update
    time: "2026-12-29T12:32:39Z"
  name: w
  namespace: captured-home
  resourceVersion: "275"
  uid: 8cfaaea9-737f-4b6f-92cc-a4f8e0b39f4f
spec: {}
status:
  conditions:
  - lastTransitionTime: "2026-12-29T12:32:39Z"
    message: ""
    observedGeneration: 1
    reason: Reconciled
    status: "True"
    type: Ready
  note: 11085e0f4b4160bbe6a346ef7eec097f
  observedGeneration: 1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    deployment.kubernetes.io/revision: "1"
    intent.settle-k8s.github.io/widget: v1:oadIAfZhgHsY2McJrYJteg
  creationTimestamp: "2026-12-29T12:32:39Z"
  generation: 1
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:intent.settle-k8s.github.io/widget: {}
        f:ownerReferences:
          k:{"uid":"8cfaaea9-737f-4b6f-92cc-a4f8e0b39f4f"}: {}
      f:spec:
        f:replicas: {}
        f:selector: {}
        f:template:
          f:metadata:
            f:labels:
              f:app: {}
          f:spec:
            f:containers:
              k:{"name":"main"}:
                .: {}
                f:env:
                  k:{"name":"LEVEL"}:
                    .: {}
                    f:name: {}
                    f:value: {}
                  k:{"name":"PASSWORD"}:
                    .: {}
                    f:name: {}
                    f:valueFrom:
                      f:secretKeyRef: {}
                f:image: {}
                f:name: {}
                f:ports:
                  k:{"containerPort":8080,"protocol":"TCP"}:
                    .: {}
                    f:containerPort: {}
                    f:name: {}
                f:readinessProbe:
                  f:httpGet:
                    f:port: {}
                f:resources:
                  f:limits:
                    f:memory: {}
    manager: operator/widget
    operation: Apply
    time: "2026-12-29T12:32:39Z"
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:deployment.kubernetes.io/revision: {}
      f:status:
        f:conditions:
          .: {}
          k:{"type":"Available"}:
            .: {}
            f:lastTransitionTime: {}
            f:lastUpdateTime: {}
            f:message: {}
            f:reason: {}
            f:status: {}
            f:type: {}
          k:{"type":"Progressing"}:
            .: {}
            f:lastTransitionTime: {}
            f:lastUpdateTime: {}
            f:message: {}
            f:reason: {}
            f:status: {}
            f:type: {}
        f:observedGeneration: {}
        f:replicas: {}
        f:terminatingReplicas: {}
        f:unavailableReplicas: {}
        f:updatedReplicas: {}
    manager: kube-controller-manager
    operation: Update
    subresource: status
    time: "2026-12-29T12:32:39Z"
  name: child
  namespace: captured-home
  ownerReferences:
  - apiVersion: test.example.com/v1
    blockOwnerDeletion: true
    controller: true
    kind: Widget
    name: w
    uid: 8cfaaea9-737f-4b6f-92cc-a4f8e0b39f4f
  resourceVersion: "269"
  uid: 68fdb635-acfd-4e96-8344-9ed14c8d86ab
spec:
  progressDeadlineSeconds: 600
  replicas: 2
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: a
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app: a
    spec:
      containers:
      - env:
        - name: LEVEL
          value: info
        - name: PASSWORD
          valueFrom:
            secretKeyRef:
              key: password
              name: child
        image: app
        imagePullPolicy: Always
        name: main
        ports:
        - containerPort: 8080
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /
            port: http
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 1
        resources:
          limits:
            memory: 1Gi
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
status:
  conditions:
  - lastTransitionTime: "2026-12-29T12:32:39Z"
    lastUpdateTime: "2026-12-29T12:32:39Z"
    message: Deployment does not have minimum availability.
    reason: MinimumReplicasUnavailable
    status: "False"
    type: Available
  - lastTransitionTime: "2026-12-29T12:32:39Z"
    lastUpdateTime: "2026-12-29T12:32:39Z"
    message: ReplicaSet "child-696f4447b4" is progressing.
    reason: ReplicaSetUpdated
    status: "True"
    type: Progressing
  observedGeneration: 1
  replicas: 2
  terminatingReplicas: 0
  unavailableReplicas: 2
  updatedReplicas: 2
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  annotations:
    intent.settle-k8s.github.io/widget: v1:7UGMn0pKeMF8nl91EsFtqA
  creationTimestamp: "2026-12-29T12:32:39Z"
  generation: 1
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:intent.settle-k8s.github.io/widget: {}
        f:ownerReferences:
          k:{"uid":"8cfaaea9-737f-4b6f-92cc-a4f8e0b39f4f"}: {}
      f:spec:
        f:selector: {}
        f:serviceName: {}
        f:template:
          f:metadata:
            f:labels:
              f:app: {}
          f:spec:
            f:containers:
              k:{"name":"main"}:
                .: {}
                f:image: {}
                f:name: {}
        f:volumeClaimTemplates: {}
    manager: operator/widget
    operation: Apply
    time: "2026-12-29T12:32:39Z"
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:collisionCount: {}
        f:currentReplicas: {}
        f:currentRevision: {}
        f:observedGeneration: {}
        f:replicas: {}
        f:updateRevision: {}
        f:updatedReplicas: {}
    manager: kube-controller-manager
    operation: Update
    subresource: status
    time: "2026-12-29T12:32:39Z"
  name: child
  namespace: captured-home
  ownerReferences:
  - apiVersion: test.example.com/v1
    blockOwnerDeletion: true
    controller: true
    kind: Widget
    name: w
    uid: 8cfaaea9-737f-4b6f-92cc-a4f8e0b39f4f
  resourceVersion: "271"
  uid: 0ba6925f-265c-433a-b846-70c78458ca18
spec:
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: Retain
    whenScaled: Retain
  podManagementPolicy: OrderedReady
  replicas: 1
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: db
  serviceName: child
  template:
    metadata:
      labels:
        app: db
    spec:
      containers:
      - image: app
        imagePullPolicy: Always
        name: main
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 1
      partition: 0
    type: RollingUpdate
  volumeClaimTemplates:
  - metadata:
      name: data
    spec:
      accessModes:
      - ReadWriteOnce
      resources:
        requests:
          storage: 1Gi
      volumeMode: Filesystem
    status:
      phase: Pending
status:
  availableReplicas: 0
  collisionCount: 0
  currentReplicas: 1
  currentRevision: child-86c6454479
  observedGeneration: 1
  replicas: 1
  updateRevision: child-86c6454479
  updatedReplicas: 1
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    intent.settle-k8s.github.io/widget: v1:Wvp0sDfgXN757leUc7oj2g
  creationTimestamp: "2026-12-29T12:32:39Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:intent.settle-k8s.github.io/widget: {}
        f:ownerReferences:
          k:{"uid":"8cfaaea9-737f-4b6f-92cc-a4f8e0b39f4f"}: {}
      f:spec:
        f:ports:
          k:{"port":80,"protocol":"TCP"}:
            .: {}
            f:port: {}
        f:selector: {}
    manager: operator/widget
    operation: Apply
    time: "2026-12-29T12:32:39Z"
  name: child
  namespace: captured-home
  ownerReferences:
  - apiVersion: test.example.com/v1
    blockOwnerDeletion: true
    controller: true
    kind: Widget
    name: w
    uid: 8cfaaea9-737f-4b6f-92cc-a4f8e0b39f4f
  resourceVersion: "263"
  uid: 357ca77d-0118-4b8f-adcd-76dca4ff02c3
spec:
  clusterIP: 10.96.82.174
  clusterIPs:
  - 10.96.82.174
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - port: 80
    protocol: TCP
    targetPort: 80
  selector:
    app: a
  sessionAffinity: None
  type: ClusterIP
status:
  loadBalancer: {}
---
apiVersion: v1
data:
  password: TlFDQllZTUs0N0Y3Q09MNFA3TTdBUDdMUEQ=
kind: Secret
metadata:
  annotations:
    intent.settle-k8s.github.io/widget: v1:nHhFWxwAayHlo13P3wgN3g
  creationTimestamp: "2026-12-29T12:32:39Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:password: {}
      f:metadata:
        f:annotations:
          f:intent.settle-k8s.github.io/widget: {}
        f:ownerReferences:
          k:{"uid":"8cfaaea9-737f-4b6f-92cc-a4f8e0b39f4f"}: {}
    manager: operator/widget
    operation: Apply
    time: "2026-12-29T12:32:39Z"
  name: child
  namespace: captured-home
  ownerReferences:
  - apiVersion: test.example.com/v1
    blockOwnerDeletion: true
    controller: true
    kind: Widget
    name: w
    uid: 8cfaaea9-737f-4b6f-92cc-a4f8e0b39f4f
  resourceVersion: "244"
  uid: 0ee78179-da09-4370-b115-acf99f521a5c
type: Opaque
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    intent.settle-k8s.github.io/widget: v1:FWauf36WfH4GMdpDt7Li5Q
    settle-k8s.github.io/owner: '{"apiVersion":"test.example.com/v1","kind":"Widget","namespace":"captured-home","name":"w","uid":"8cfaaea9-737f-4b6f-92cc-a4f8e0b39f4f","child":"PersistentVolumeClaim/captured-home/child","retain":true}'
  creationTimestamp: "2026-12-29T12:32:39Z"
  finalizers:
  - kubernetes.io/pvc-protection
  labels:
    settle-k8s.github.io/owner-uid: 8cfaaea9-737f-4b6f-92cc-a4f8e0b39f4f
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:intent.settle-k8s.github.io/widget: {}
          f:settle-k8s.github.io/owner: {}
        f:labels:
          f:settle-k8s.github.io/owner-uid: {}
      f:spec:
        f:accessModes: {}
        f:resources:
          f:requests:
            f:storage: {}
    manager: operator/widget
    operation: Apply
    time: "2026-12-29T12:32:39Z"
  name: child
  namespace: captured-home
  resourceVersion: "267"
  uid: 1730e052-f2bf-41f7-995e-edb97a3c4220
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 2Gi
  volumeMode: Filesystem
status:
  phase: Pending
---
apiVersion: v1
data:
  value: ours
kind: ConfigMap
metadata:
  annotations:
    intent.settle-k8s.github.io/widget: v1:pPVmFhWBF5PYdSMkyQ0ECA
  creationTimestamp: "2026-12-29T12:32:39Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:value: {}
      f:metadata:
        f:annotations:
          f:intent.settle-k8s.github.io/widget: {}
        f:ownerReferences:
          k:{"uid":"8cfaaea9-737f-4b6f-92cc-a4f8e0b39f4f"}: {}
    manager: operator/widget
    operation: Apply
    time: "2026-12-29T12:32:39Z"
  name: child
  namespace: captured-home
  ownerReferences:
  - apiVersion: test.example.com/v1
    blockOwnerDeletion: true
    controller: true
    kind: Widget
    name: w
    uid: 8cfaaea9-737f-4b6f-92cc-a4f8e0b39f4f
  resourceVersion: "273"
  uid: d0090467-c490-447a-9b1f-84f5bdc50490
---
apiVersion: v1
data:
  value: ours
kind: ConfigMap
metadata:
  annotations:
    intent.settle-k8s.github.io/widget: v1:tEa-QkLab2Ao4m9O1eVGGA
    settle-k8s.github.io/owner: '{"apiVersion":"test.example.com/v1","kind":"Widget","namespace":"captured-home","name":"w","uid":"8cfaaea9-737f-4b6f-92cc-a4f8e0b39f4f","child":"ConfigMap/captured-away/child"}'
  creationTimestamp: "2026-12-29T12:32:39Z"
  labels:
    settle-k8s.github.io/owner-uid: 8cfaaea9-737f-4b6f-92cc-a4f8e0b39f4f
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:value: {}
      f:metadata:
        f:annotations:
          f:intent.settle-k8s.github.io/widget: {}
          f:settle-k8s.github.io/owner: {}
        f:labels:
          f:settle-k8s.github.io/owner-uid: {}
    manager: operator/widget
    operation: Apply
    time: "2026-12-29T12:32:39Z"
  name: child
  namespace: captured-away
  resourceVersion: "274"
  uid: 38a87d3d-9498-4258-9378-c1e9a3ef5432
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations:
    intent.settle-k8s.github.io/widget: v1:rMjtg2bpS5JpiHfQN1TMFA
    settle-k8s.github.io/owner: '{"apiVersion":"test.example.com/v1","kind":"Widget","namespace":"captured-home","name":"w","uid":"8cfaaea9-737f-4b6f-92cc-a4f8e0b39f4f","child":"ClusterRole.rbac.authorization.k8s.io//captured-home"}'
  creationTimestamp: "2026-12-29T12:32:39Z"
  labels:
    settle-k8s.github.io/owner-uid: 8cfaaea9-737f-4b6f-92cc-a4f8e0b39f4f
  managedFields:
  - apiVersion: rbac.authorization.k8s.io/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:intent.settle-k8s.github.io/widget: {}
          f:settle-k8s.github.io/owner: {}
        f:labels:
          f:settle-k8s.github.io/owner-uid: {}
      f:rules: {}
    manager: operator/widget
    operation: Apply
    time: "2026-12-29T12:32:39Z"
  name: captured-home
  resourceVersion: "264"
  uid: 431bfd06-9310-4843-bb6a-1356a2e8c268
rules:
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - get
