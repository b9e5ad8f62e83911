package property

import "slices"

// podKnobs vary the PodSpec at a path.
func podKnobs(at string) []knob {
	main := at + ".containers[main]"
	return []knob{
		oneOf(main, `image: "app:1"`, `image: "app:2"`, `image: "app:latest"`),
		maybe(main, `imagePullPolicy: Always`, `imagePullPolicy: Never`),
		maybe(main, `args: [serve, --fast]`, `args: [--fast, serve]`, `command: [sh], args: [run]`),
		oneOf(main, ``,
			`env: [{name: LEVEL, value: info}]`,
			`env: [{name: LEVEL, value: debug}, {name: URL, value: "db/$(LEVEL)"}]`,
			`env: [{name: URL, value: "db/$(LEVEL)"}, {name: LEVEL, value: debug}]`,
			`env: [{name: LEVEL, valueFrom: {configMapKeyRef: {name: settings, key: level}}}, {name: URL}]`,
			`env: [{name: LEVEL, valueFrom: {secretKeyRef: {name: keys, key: level, optional: true}}}]`,
			`env: [{name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: LEVEL, value: info}]`,
			`env: [{name: URL, value: db}, {name: LEVEL, value: info}, {name: LEVEL, value: debug}]`,
			`envFrom: [{configMapRef: {name: settings}}]`,
		).orZero(`env: [{name: LEVEL, value: ""}]`),
		maybe(main,
			`ports: [{name: http, containerPort: 8080}]`,
			`ports: [{name: http, containerPort: 8081}]`,
			`ports: [{name: metrics, containerPort: 9090, protocol: TCP}, {name: http, containerPort: 8080}]`,
			`ports: [{name: dns, containerPort: 53, protocol: UDP}, {name: dns-tcp, containerPort: 53}]`,
		),
		maybe(main,
			`resources: {requests: {cpu: "0.5", memory: 1024Mi}}`,
			`resources: {requests: {cpu: 100m}, limits: {cpu: 200m}}`,
			`resources: {limits: {cpu: "2", memory: 2Gi}}`,
		),
		maybe(main,
			`livenessProbe: {httpGet: {path: /healthz, port: 8080}}`,
			`livenessProbe: {httpGet: {port: http, scheme: HTTPS}, periodSeconds: 5}`,
			`livenessProbe: {tcpSocket: {port: 8080}, initialDelaySeconds: 3}`,
			`livenessProbe: {exec: {command: [check]}}, readinessProbe: {grpc: {port: 9000}}`,
		),
		maybe(main, `securityContext: {runAsUser: 1000}`, `securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}`),
		maybe(at,
			`volumes: [{name: data, emptyDir: {}}], containers: [{name: main, volumeMounts: [{name: data, mountPath: /data}]}]`,
			`volumes: [{name: data, configMap: {name: settings}}], containers: [{name: main, volumeMounts: [{name: data, mountPath: /data, readOnly: true}]}]`,
			`volumes: [{name: data, secret: {secretName: keys, defaultMode: 256}}], containers: [{name: main, volumeMounts: [{name: data, mountPath: /etc/data}]}]`,
			`volumes: [{name: tmp, emptyDir: {medium: Memory}}, {name: data, persistentVolumeClaim: {claimName: data}}]`,
			`volumes: [{name: data, hostPath: {path: /var/data}}, {name: tmp, emptyDir: {}}]`,
		),
		maybe(at,
			`initContainers: [{name: fetch, image: "fetch:1"}, {name: migrate, image: "migrate:1"}]`,
			`initContainers: [{name: migrate, image: "migrate:1"}, {name: fetch, image: "fetch:1"}]`,
			`initContainers: [{name: migrate, image: "migrate:2"}]`,
		),
		maybe(at, `containers: [{name: main}, {name: logs, image: "logs:1"}]`, `containers: [{name: logs, image: "logs:1"}, {name: main}]`),
		maybe(at, `serviceAccountName: app`, `serviceAccountName: admin, automountServiceAccountToken: false`),
		maybe(at,
			`nodeSelector: {disk: ssd}`,
			`tolerations: [{key: dedicated, operator: Exists}]`,
			`affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {app: shop}}}]}}`,
		),
		maybe(at, `terminationGracePeriodSeconds: 0`, `securityContext: {fsGroup: 2000}`, `dnsPolicy: None, dnsConfig: {nameservers: [192.0.2.1]}`, `hostPID: true`).orZero(`hostPID: false`),
	}
}

func podExtras(at string) []knob {
	return []knob{
		oneOf(at,
			`containers: [{name: proxy, image: "proxy:1"}]`,
			`initContainers: [{name: mesh, image: "mesh:1"}]`,
			`volumes: [{name: certs, secret: {secretName: certs}}], containers: [{name: main, volumeMounts: [{name: certs, mountPath: /certs}]}]`,
			`imagePullSecrets: [{name: mirror}]`,
		),
		oneOf(at+".containers[main]",
			`env: [{name: TRACING, value: "on"}]`,
			`env: [{name: LEVEL, value: trace, valueFrom: null}]`,
			`volumeMounts: [{name: data, mountPath: /backup}]`,
			`livenessProbe: {timeoutSeconds: 9}`,
			`resources: {requests: {cpu: "1"}}`,
			`securityContext: {runAsGroup: 3000}`,
		),
	}
}

func immutable(knobs []knob) []knob {
	for i := range knobs {
		knobs[i] = knobs[i].immutable()
	}
	return knobs
}

// workload returns a kind that rolls out a Pod template.
func workload(name, plural string, knobs ...knob) kind {
	return kind{
		resource: resourceOf("apps/v1", name, plural),
		template: []string{"spec", "template"},
		knobs: slices.Concat(podKnobs("spec.template.spec"), knobs, []knob{
			oneOf("spec",
				`selector: {matchLabels: {app: shop}}, template: {metadata: {labels: {app: shop}}}`,
				`selector: {matchLabels: {app: shop}}, template: {metadata: {labels: {app: shop, version: v2}}}`,
				`selector: {matchLabels: {app: store}}, template: {metadata: {labels: {app: store}}}`,
			),
			maybe("spec", `minReadySeconds: 5`, `revisionHistoryLimit: 0`).orZero(`minReadySeconds: 0`),
		}),
		extras: append(podExtras("spec.template.spec"),
			oneOf("spec.template.metadata", `annotations: {kubectl.kubernetes.io/restartedAt: today}`, `labels: {mesh: "on"}`)),
	}
}

func replicas() knob { return oneOf("spec", ``, ``, `replicas: 0`, `replicas: 3`, `replicas: 10`) }

func deployment() kind {
	k := workload("Deployment", "deployments",
		replicas(),
		oneOf("spec", ``, ``,
			`strategy: {type: Recreate}`,
			`strategy: {type: RollingUpdate}`,
			`strategy: {rollingUpdate: {maxSurge: 2, maxUnavailable: 0}}`,
			`strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0}}`,
		),
		maybe("spec", `paused: true`, `progressDeadlineSeconds: 60`).orZero(`paused: false`),
	)
	k.scalable = true
	k.extras = append(k.extras, oneOf("spec.strategy", `type: Recreate, rollingUpdate: null`, `rollingUpdate: {maxUnavailable: 0}`))
	return k
}

func statefulSet() kind {
	k := workload("StatefulSet", "statefulsets",
		replicas(),
		oneOf("spec", `serviceName: shop`, `serviceName: peers`).immutable(),
		maybe("spec", `podManagementPolicy: Parallel`, `podManagementPolicy: OrderedReady`).immutable(),
		oneOf("spec", ``, `updateStrategy: {type: OnDelete}`, `updateStrategy: {type: RollingUpdate}`, `updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 2}}`),
		maybe("spec", `persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}`, `ordinals: {start: 1}`),
		maybe("spec",
			`volumeClaimTemplates: [{metadata: {name: store}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]`,
			`volumeClaimTemplates: [{metadata: {name: store}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2048Mi}}}}]`,
		).immutable(),
	)
	k.scalable = true
	return k
}

func daemonSet() kind {
	return workload("DaemonSet", "daemonsets", oneOf("spec", ``,
		`updateStrategy: {type: OnDelete}`,
		`updateStrategy: {rollingUpdate: {maxUnavailable: 25%}}`,
		`updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}`,
	))
}

// jobKnobs vary the JobSpec at a path, but for its Pods.
func jobKnobs(at string) []knob {
	return []knob{
		maybe(at, `parallelism: 2`, `parallelism: 0`),
		maybe(at, `backoffLimit: 0`, `backoffLimit: 2, activeDeadlineSeconds: 600`),
		maybe(at, `ttlSecondsAfterFinished: 3600`, `suspend: true`, `suspend: false`),
		maybe(at, `completions: 3`, `completions: 3, completionMode: Indexed`).immutable(),
		oneOf(at+".template.spec", `restartPolicy: Never`, `restartPolicy: OnFailure`).immutable(),
	}
}

func job() kind {
	return kind{
		resource:  resourceOf("batch/v1", "Job", "jobs"),
		template:  []string{"spec", "template"},
		knobs:     append(immutable(podKnobs("spec.template.spec")), jobKnobs("spec")...),
		allocated: []string{".spec.selector", "controller-uid", "job-name"},
	}
}

func cronJob() kind {
	const pods = "spec.jobTemplate.spec.template.spec"
	return kind{
		resource: resourceOf("batch/v1", "CronJob", "cronjobs"),
		template: []string{"spec", "jobTemplate"},
		knobs: slices.Concat(podKnobs(pods), jobKnobs("spec.jobTemplate.spec"), []knob{
			oneOf("spec", `schedule: "0 3 * * *"`, `schedule: "@hourly", timeZone: Etc/UTC`),
			maybe("spec", `concurrencyPolicy: Forbid`, `suspend: true`, `successfulJobsHistoryLimit: 0, startingDeadlineSeconds: 60`),
		}),
		extras: podExtras(pods),
	}
}

func pod() kind {
	knobs := podKnobs("spec")
	immutable(knobs[1:]) // all but the image
	return kind{
		resource: resourceOf("v1", "Pod", "pods"),
		knobs:    append(knobs, maybe("spec", `activeDeadlineSeconds: 600`, `activeDeadlineSeconds: 300`)),
		extras:   []knob{oneOf("spec.containers[main]", `image: "app:debug"`)},
	}
}
