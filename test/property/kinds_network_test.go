package property

import "fmt"

func service(worker int) kind {
	// The server allocates from the bottom of its ranges last.
	port, otherPort, address := 30000+4*worker, 30002+4*worker, 10+worker
	nodePort := func(n int) string { return fmt.Sprintf(`"nodePort":%d`, n) }
	ip := func(n int) string { return fmt.Sprintf(`"10.96.0.%d"`, n) }
	return kind{
		resource: resourceOf("v1", "Service", "services"),
		knobs: []knob{
			oneOf("spec",
				`ports: [{name: http, port: 80}]`,
				`ports: [{name: http, port: 81, targetPort: 8080}]`,
				`ports: [{name: web, port: 80, targetPort: http, appProtocol: http}]`,
				`ports: [{port: 80, protocol: TCP}]`,
				`ports: [{name: http, port: 80}, {name: metrics, port: 9090}]`,
				`ports: [{name: metrics, port: 9090}, {name: http, port: 80, targetPort: 8080}]`,
				`ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53}]`,
			),
			oneOf("spec", ``, ``,
				`type: ClusterIP`,
				`clusterIP: None`,
				`clusterIP: `+ip(address),
				`type: ExternalName, externalName: db.example.com`,
				`type: NodePort`,
				`type: NodePort, externalTrafficPolicy: Local`,
				fmt.Sprintf(`type: NodePort, ports: [{name: admin, port: 443, nodePort: %d}]`, port),
				fmt.Sprintf(`type: NodePort, ports: [{name: admin, port: 443, nodePort: %d}]`, otherPort),
				fmt.Sprintf(`type: NodePort, ports: [{name: admin, port: 443}, {name: debug, port: 444, nodePort: %d}]`, port),
				`type: LoadBalancer`,
				`type: LoadBalancer, externalTrafficPolicy: Local, loadBalancerSourceRanges: [192.0.2.0/24]`,
				`type: LoadBalancer, loadBalancerClass: example.com/internal, allocateLoadBalancerNodePorts: false`,
			),
			maybe("spec", `selector: {app: shop}`, `selector: {app: shop, role: primary}`),
			maybe("spec", `sessionAffinity: ClientIP`, `sessionAffinity: ClientIP, sessionAffinityConfig: {clientIP: {timeoutSeconds: 60}}`, `sessionAffinity: None`),
			maybe("spec", `publishNotReadyAddresses: true`, `internalTrafficPolicy: Local`).orZero(`publishNotReadyAddresses: false`),
		},
		extras: []knob{oneOf("spec",
			`ports: [{name: mesh, port: 15000}]`,
			`type: NodePort`,
			`externalTrafficPolicy: Local`,
			`loadBalancerSourceRanges: [198.51.100.0/24]`,
		)},
		allocated: []string{".clusterIP", ".clusterIPs", ".nodePort", ".healthCheckNodePort"},
		twins: []string{
			nodePort(port), nodePort(port + 40),
			nodePort(otherPort), nodePort(otherPort + 40),
			ip(address), ip(address + 40),
		},
	}
}

func ingress() kind {
	const (
		shop = `{host: shop.example.com, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop, port: {number: 80}}}}]}}`
		blog = `{host: blog.example.com, http: {paths: [{path: /a, pathType: Exact, backend: {service: {name: blog, port: {name: http}}}}]}}`
	)
	return kind{
		resource: resourceOf("networking.k8s.io/v1", "Ingress", "ingresses"),
		knobs: []knob{
			oneOf("spec", ``, `rules: [`+shop+`]`, `rules: [`+shop+`, `+blog+`]`, `rules: [`+blog+`, `+shop+`]`),
			maybe("spec",
				`defaultBackend: {service: {name: shop, port: {number: 80}}}`,
				`defaultBackend: {service: {name: shop, port: {name: http}}}`,
				`defaultBackend: {resource: {apiGroup: example.com, kind: Bucket, name: static}}`,
			),
			maybe("spec", `ingressClassName: public`, `ingressClassName: internal`),
			maybe("spec", `tls: [{hosts: [shop.example.com], secretName: shop}]`, `tls: []`),
		},
	}
}

func networkPolicy() kind {
	return kind{
		resource: resourceOf("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies"),
		derived:  ".spec.policyTypes",
		knobs: []knob{
			oneOf("spec", `podSelector: {matchLabels: {app: shop}}`, `podSelector: {matchExpressions: [{key: app, operator: Exists}]}`).orZero(`podSelector: {}`),
			oneOf("spec", ``,
				`ingress: []`,
				`ingress: [{}]`,
				`ingress: [{from: [{podSelector: {}}], ports: [{port: 80}]}]`,
				`ingress: [{from: [{namespaceSelector: {matchLabels: {team: shop}}}]}, {ports: [{port: 53, protocol: UDP}]}]`,
			),
			maybe("spec", `egress: []`, `egress: [{to: [{ipBlock: {cidr: 192.0.2.0/24, except: [192.0.2.8/29]}}]}]`),
			maybe("spec", `policyTypes: [Ingress]`, `policyTypes: [Ingress, Egress]`, `policyTypes: [Egress]`),
		},
	}
}
