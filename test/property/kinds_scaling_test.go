package property

func autoscaler() kind {
	const (
		cpu    = `{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}`
		memory = `{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1024Mi}}}`
	)
	return kind{
		resource: resourceOf("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"),
		knobs: []knob{
			oneOf("spec.scaleTargetRef", `apiVersion: apps/v1, kind: Deployment, name: shop`, `apiVersion: apps/v1, kind: StatefulSet, name: db`),
			oneOf("spec", `maxReplicas: 3`, `maxReplicas: 10`),
			maybe("spec", `minReplicas: 2`, `minReplicas: 5`),
			maybe("spec", `metrics: [`+cpu+`]`, `metrics: [`+cpu+`, `+memory+`]`, `metrics: [`+memory+`, `+cpu+`]`),
			maybe("spec.behavior",
				`scaleDown: {stabilizationWindowSeconds: 60}`,
				`scaleDown: {selectPolicy: Disabled}`,
				`scaleUp: {policies: [{type: Pods, value: 1, periodSeconds: 30}]}`,
			),
		},
	}
}

func disruptionBudget() kind {
	return kind{
		resource: resourceOf("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"),
		knobs: []knob{
			oneOf("spec", ``, `minAvailable: 1`, `minAvailable: 50%`, `maxUnavailable: 0`, `maxUnavailable: 25%`),
			oneOf("spec", `selector: {}`, `selector: {matchLabels: {app: shop}}`, `selector: {matchLabels: {app: shop, role: primary}}`),
			maybe("spec", `unhealthyPodEvictionPolicy: AlwaysAllow`),
		},
	}
}
